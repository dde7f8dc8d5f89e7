"""A whole call of a traced cell: what leaves the loop, and then the loop."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends.native import isa
from absa_kernels.ops.linear.op import linear
from absa_kernels.ops.scan import graph, reference
from absa_kernels.ops.scan.graph import Level, Node, Step
from absa_kernels.ops.scan.hoisting import Tokens, hoist, with_resets
from absa_kernels.ops.scan.packing import Packing, Rows
from absa_kernels.ops.scan.refusal import Unfusable
from absa_kernels.ops.scan.tracing import Trace

_DRAWS = {"uniform": torch.rand, "normal": torch.randn}
_L2_FLOATS, _L3_FLOATS = 1 << 17, 1 << 21  # the weights that each is taken to hold


class Operands(NamedTuple):
    """The tensors of a call, as the user gave them."""

    arguments: Sequence[Tensor]  # the input, the state and the context that have the batch
    slots: Sequence[Tensor]  # of the prelude
    resets: Tensor | None
    noise: Sequence[Tensor]  # packed, for each of the `draws`


class Stages:
    """One way to split a step between the loop and what comes before it."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.leaves = [n for n in graph.ordered(step.sources) if n.op == "leaf"]
        self.before = reference.Evaluator(step.given, self.leaves, in_loop=False)

    @functools.cached_property
    def kernel(self) -> Any:
        return _native().Kernel(self.step)

    @functools.cached_property
    def loop(self) -> reference.Loop:
        return reference.Loop(self.step)

    def describe(self) -> list[str]:
        before = graph.computed(self.step.given, set(self.leaves))
        places = {
            "once for each sequence": [n for n in before if n.level < Level.TOKEN],
            "once on all tokens": [n for n in before if n.level == Level.TOKEN],
            "at each step": self.step.nodes(),
        }
        return [f"{place}: {text}" for place, nodes in places.items() if (text := _summary(nodes))]


class Plan:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.prelude = trace, trace.prelude
        states = tuple(leaf for leaf in trace.leaves if leaf.level == Level.STEP)
        given = tuple(leaf for leaf in trace.leaves if leaf.level != Level.STEP)
        self.step = Step(given, states, (*trace.outputs, *trace.failures), tuple(trace.updates))
        self.draws = [leaf for leaf in given if leaf.detail[0] in _DRAWS]
        self.resets = graph.leaf("resets", 0, 1, Level.TOKEN, torch.bool)
        products = [node for node in self.step.nodes() if node.op == "product"]
        self.weight_floats = sum(n.args[1].width for n in products if n.level >= Level.TOKEN)
        self._stages: dict[tuple[Tokens, bool], Stages] = {}

    def stages(self, native: bool, packing: Packing, resets: bool) -> Stages:
        tokens = Tokens.ALL
        if native:
            rows = packing.tokens / len(packing.sizes) / torch.get_num_threads()
            tokens = Tokens.NOTHING if _runs_flat_out(rows, self.weight_floats) else Tokens.PRODUCTS
        return self.hoisted(tokens, resets)

    def hoisted(self, tokens: Tokens, resets: bool) -> Stages:
        if (tokens, resets) not in self._stages:
            step = with_resets(self.step, self.resets) if resets else self.step
            self._stages[tokens, resets] = Stages(hoist(step, tokens))
        return self._stages[tokens, resets]

    def draw(self, tokens: int, like: Tensor, native: bool, generator: Any = None) -> list[Tensor]:
        options: Any = {"dtype": like.dtype, "device": like.device}
        if generator:  # beside which no size may be symbolic
            options["generator"] = generator
        return [
            _native().uniform(tokens, leaf.width, like)
            if native and leaf.detail[0] == "uniform"
            else _DRAWS[leaf.detail[0]](tokens, leaf.width, **options)
            for leaf in self.draws
        ]

    def run(self, x: Operands, packing: Packing, native: bool, frozen: Any = None) -> list[Tensor]:
        """The outputs, and then the last states. `frozen` is a `Frozen` of frozen.py.

        Raises `Unfusable` if the step tests its values, and they fail.
        """
        stages = self.stages(native, packing, x.resets is not None)
        step, tensors = stages.step, self.sources(stages, x, packing, frozen)
        if frozen:
            rows = frozen.scan(stages.kernel, packing.sizes, tensors)
        else:
            rows = (stages.kernel if native else stages.loop)(packing.sizes, tensors)
        outputs, last = rows[: len(self.trace.outputs)], rows[len(step.outputs) :]
        if self.trace.failures and rows[len(outputs)].any():
            raise Unfusable("a test of its values fails")
        layouts = [packing.unpack] * len(outputs) + [packing.unsort] * len(last)
        parts = zip(layouts, [*outputs, *last], self.trace.results, strict=True)
        return [layout(each, shape).to(dtype) for layout, each, (shape, dtype) in parts]

    def sources(
        self, stages: Stages, x: Operands, packing: Rows, frozen: Any = None
    ) -> list[Tensor]:
        """Runs what comes before the loop, and gives the tensors that the loop takes."""
        values = dict(zip(self.draws, x.noise, strict=True))
        values |= {n: self._value(n, x, packing) for n in stages.leaves if n not in values}
        product = frozen.product if frozen else lambda _, *factors: linear(*factors)
        states = [values[node] for node in stages.step.states]
        known = [*[values[n] for n in stages.leaves], *stages.before.constants(states[0])]
        return [*stages.before(known, states[0].dtype, product, packing.for_tokens), *states]

    def _value(self, leaf: Node, x: Operands, packing: Rows) -> Tensor:
        kind, number = leaf.detail
        if kind == "weight":
            return x.slots[number]
        if kind == "shared":  # a scalar may be on the CPU, and in another float type
            like, row = x.arguments[self.step.states[0].detail[1]], x.slots[number].reshape(1, -1)
            return row.to(like) if row.is_floating_point() else row.to(like.device)
        tensor: Any = x.resets if kind == "resets" else x.arguments[number]
        return packing.pack(tensor) if leaf.level == Level.TOKEN else packing.sort(tensor)


def _native() -> Any:
    from absa_kernels.ops.scan import native  # which loads the library

    return native


def _runs_flat_out(rows: float, weights: int) -> bool:
    """Whether products on a thread's rows of one step are as fast as those on all tokens."""
    if weights <= _L2_FLOATS:
        return rows >= 6
    return weights <= _L3_FLOATS and rows >= (16 if isa() == "avx512" else 8)


def _summary(nodes: Sequence[Node]) -> str:
    parts = [
        f"a product {n.args[0].width // n.detail} → {n.width // n.detail}"
        + (f" on {n.detail} rows" if n.detail > 1 else "")
        for n in nodes
        if n.op == "product"
    ]
    free = graph.MOVES | {"product", "constant", "detach"}
    if others := sum(node.op not in free for node in nodes):
        parts.append(f"{others} {'other ' * bool(parts)}operation{'s' * (others > 1)}")
    return ", ".join(parts)
