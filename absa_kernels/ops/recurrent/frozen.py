"""A frozen module's packed weights, and the one native call that runs all its layers.

Importing this loads the CPU kernels.
"""

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core import autograd, memory, replay
from absa_kernels.core.packed import Packed, pack, table
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import autocast, widen
from absa_kernels.layout.checks import ArgumentValueError, expect, expect_tensor
from absa_kernels.layout.spans import Spans, place_lengths
from absa_kernels.ops.recurrent.arguments import Layout, Shapes, Weights, initial_state
from absa_kernels.ops.recurrent.base import STACKS, Frozen
from absa_kernels.ops.recurrent.cell import Cell, as_state, tensors_of
from absa_kernels.ops.recurrent.native import Sizes

_NAMES = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
_ABSENT = Packed()


@native.kernel("PackedRecurrent")
def absa_packed_recurrent(
    sizes: Sizes,
    time_major: bool,
    layers: int,
    matrices: Tensor,
    watch: bool,
    input: Tensor,
    entries: Tensor | None,
    h0: Tensor | None,
    c0: Tensor | None,
    lengths: Tensor | None,
    resets: Tensor | None,
    output: Tensor,
    h_n: Tensor | None,
    c_n: Tensor | None,
) -> None: ...


class Call(NamedTuple):
    """What follows from the shapes of a call's arguments."""

    sizes: Sizes
    time_major: bool
    output: tuple[int, ...]
    h: tuple[int, ...]
    c: tuple[int, ...] | None


class Shape(NamedTuple):
    """The sizes that a module's packed weights depend on."""

    layers: int
    directions: int
    hidden: int
    projection: int
    width: int

    @classmethod
    def of(cls, module: Any) -> "Shape":
        if not isinstance(module, nn.RNNBase):
            return cls(1, 1, module.hidden_size, 0, module.input_size)
        widths = module.hidden_size, module.proj_size, module.input_size
        return cls(module.num_layers, 1 + module.bidirectional, *widths)


class Stack:
    """The packed matrices of every layer and direction of a module, while its weights stand."""

    def __init__(self, module: Any, weights: Weights, before: "Stack | None") -> None:
        self.frozen: Frozen = module._absa_kernels
        self.isa, self.shape = native.isa(), Shape.of(module)
        self.stands: Callable[[Any], bool] = lambda module: False  # computed weights never do
        if internals.own_weights(module):
            self.stands = memory.watch(internals.weights_holders(module), module)
        self.matrices = list(self._pack(module._fusion.cell, weights, before))
        self.table = table(self.matrices)
        self.replays = replay.Replays()  # of calls without lengths or resets
        self.owner = weakref.ref(module, partial(STACKS.pop, id(module)))

    def _pack(self, cell: Cell, weights: Weights, before: "Stack | None") -> Iterator[Packed]:
        layers, directions, hidden, projection, features = self.shape
        if len(weights) != layers * directions:
            raise ArgumentValueError(f"the module has no weights for {layers} layers")
        rows, out = cell.gates * hidden, projection or hidden
        earlier: Iterator[Any] = iter(before.matrices if before else ())
        for index, (ih, hh, bias_ih, bias_hh, hr) in enumerate(weights):
            layer = index // directions
            for name, weight, bias, gates, shape in (
                (
                    "weight_ih",
                    ih,
                    bias_ih,
                    cell.gates,
                    (rows, directions * out if layer else features),
                ),
                ("weight_hh", hh, bias_hh, cell.gates, (rows, out)),
                ("weight_hr", hr, None, 1, (out, hidden)),
            ):
                old = next(earlier, None)
                if name == "weight_hr" and not projection:
                    yield _ABSENT
                    continue
                expect_tensor(name, weight)
                expect(name, weight, shape, weights[0][0])
                expect(f"the bias of {name}", bias, shape[:1], weight)
                same = old and (old if old.is_of(weight, bias) else old.moved_to(weight, bias))
                yield same or pack(weight, bias, gates, self._precision(f"{name}_l{layer}"))

    def _precision(self, name: str) -> torch.dtype:
        """The first product may read raw features, whose detail no byte or bfloat16 can hold."""
        dtype = self.frozen["dtype"]
        first = torch.int16 if dtype == torch.int8 else torch.float32
        return self.frozen["wider"].get(name, first if name == "weight_ih_l0" else dtype)

    def repeat(self, module: Any, input: Any, hx: Any, batch_first: bool | None) -> Any:
        """The results of a call like many before it, and None for any other."""
        replayed = self.replays.get(replay.kind(input, hx, batch_first, module.training))
        if not (replayed and self.stands(module)):
            return None
        h0, c0 = hx if isinstance(hx, tuple) else (hx, None)
        try:
            output, h_n, c_n = replayed((self.table, input, h0, c0))
        except native.Stale:
            return None
        backends.record("native")
        return output, h_n if c_n is None else (h_n, c_n)

    def run(self, call: Call, watch: bool, given: Tensors) -> tuple[Tensor, Tensor, Tensor | None]:
        """The output, h_n and c_n, from the table, input, h0, c0, and any lengths and resets.

        Those are checked and plain.
        """
        sizes, time_major, output_shape, h, c = call
        wide: list[Any] = [t if t is None else widen(t).contiguous() for t in given]
        matrices, input, h0, c0, lengths, resets = wide + [None] * (6 - len(wide))
        output = empty(output_shape, input)
        h_n, c_n = empty(h, input), None if c is None else empty(c, input)
        absa_packed_recurrent(
            sizes, time_major, self.shape.layers, matrices, watch,
            input, None, h0, c0, lengths, resets, output, h_n, c_n,
        )  # fmt: skip
        return output, h_n, c_n


def packed(module: Any, weights: Weights) -> Stack | None:
    """A frozen module's stack for these weights, or None if the CPU kernels are not to run it."""
    stack = STACKS.get(id(module))
    if (
        stack
        and (stack.isa, stack.shape) == (native.isa(), Shape.of(module))
        and stack.stands(module)
    ):
        return stack
    STACKS.pop(id(module), None)
    computed = not internals.own_weights(module)
    if computed and module._absa_kernels["dtype"] == torch.float32:
        return None  # comparing them with the last call's would cost as much as packing them
    weights = [list(map(memory.materialised, _NAMES, own)) for own in weights]
    first = weights[0][0]
    if not (first.is_cpu and first.numel() and native.isa()) or first.dtype == torch.float64:
        return None
    if any(memory.is_opaque(weight) for own in weights for weight in own):
        return None
    stack = STACKS[id(module)] = Stack(module, weights, stack if computed else None)
    return stack


def call(
    module: Any,
    input: Tensor,
    hx: Any,
    weights: Weights,
    shapes: Shapes,
    tokens: tuple[int, ...],
    layout: Layout,
) -> Any:
    """The output and the final state, or None if the packed weights cannot serve the call.

    `tokens` is `[B, L]` or `[N]`. Autocast lets other dtypes in, but changes no precision.
    """
    if not backends.allows_native() or internals.transforming():
        return None
    if not ((stack := packed(module, weights)) and input.is_cpu):
        return None
    like, dtype = autocast(input), weights[0][0].dtype
    expect("input", like, input.shape, input, autocast(empty((0,), input, dtype)).dtype)
    initial_state(module, hx, shapes, like)
    h0, c0 = (None, None) if hx is None else (*tensors_of(hx), None)[:2]
    lengths, resets, time_major, max_length = layout
    names = "input", "hx", "hx", "lengths", "resets"
    given = list(map(memory.materialised, names, (input, h0, c0, lengths, resets)))
    if any(map(memory.is_opaque, given)):
        return None
    given[3], _ = place_lengths("lengths", given[3], tokens, input, max_length)

    cell, directions, widths = module._fusion.cell, stack.shape.directions, stack.shape[2:]
    sizes = Sizes(Spans.of(tokens, lengths).extents(), cell.kind, cell.gates, directions, *widths)
    shape = *input.shape[:-1], directions * shapes[0][-1]
    checked = Call(sizes, time_major, shape, shapes[0], shapes[1] if cell.has_c else None)
    try:
        output, *state = stack.run(checked, True, (stack.table, *given))
    except native.Stale:  # the next run goes ahead even if a writer is still at work
        stack = STACKS[id(module)] = Stack(module, weights, None)
        output, *state = stack.run(checked, False, (stack.table, *given))
    backends.record("native")

    # Autocast decides whether other dtypes may mix, and a gradient needs more than the kernel.
    floats = [t for t in (input, h0, c0) if t is not None]
    plain = all(t.dtype == dtype == torch.float32 for t in floats)
    tied = stack.frozen["tied"] and torch.is_grad_enabled()
    if plain and lengths is resets is None and not (tied or autograd.wants_gradient(floats)):
        batch_first = module.batch_first if isinstance(module, nn.RNNBase) else None
        if kind := replay.kind(input, hx, batch_first, module.training):
            run = partial(stack.run, checked, True)
            stack.replays.count(kind, replay.record, run, (stack.table, input, h0, c0))
    return output.to(input.dtype), as_state([t.to(input.dtype) for t in state if t is not None])


def look_up(cell: Cell, weight_hh: Packed, gates: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    """One direction over ragged tokens, each of whose share of the gates is a row of `gates`."""
    hidden, matrices = weight_hh.units, table([_ABSENT, weight_hh, _ABSENT])
    tokens = Spans.of(rows.shape, lengths).extents()
    sizes = Sizes(tokens, cell.kind, cell.gates, 1, hidden, 0, cell.gates * hidden)
    output = empty((len(rows), hidden), gates)
    absa_packed_recurrent(
        sizes, False, 1, matrices, False, gates, rows, None, None, lengths, None, output, None, None
    )
    return output
