"""A graph on PyTorch's operators: for what leaves the loop, and for the loop off the CPU.

A node's tensor is `[rows, width]`, with one row if it is shared. Nothing here waits for a device,
so a CUDA graph can capture it.
"""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node, Step

Values = dict[Node, Tensor]
Product = Callable[..., Tensor]  # of a node, its input, its weight and any bias

_COMPARISONS = {"less": operator.lt, "at_most": operator.le, "equal": operator.eq}


def _runs(x: Tensor, n: int) -> Tensor:
    return x.unflatten(1, (-1, n))


def _join(node: Node, *parts: Tensor) -> Tensor:
    rows = max(map(len, parts))
    return torch.cat([each.expand(rows, -1) for each in parts], 1)


def _expand(node: Node, x: Tensor) -> Tensor:
    outer, n, inner = node.detail
    return x.reshape(-1, outer, 1, inner).expand(-1, -1, n, -1)


@functools.cache
def _index(columns: tuple[int, ...], device: torch.device) -> Tensor:
    """Kept for good, since a CUDA graph may hold its address."""
    with torch.inference_mode(False):
        return torch.tensor(columns, device=device)


# Each takes the node and its arguments, and may leave the result in any shape.
_ALONG_ROWS: dict[str, Callable[..., Tensor]] = {
    "slice": lambda node, x: x.narrow(1, node.detail, node.width),
    "join": _join,
    "gather": lambda node, x: x.index_select(1, _index(node.detail, x.device)),
    "expand": _expand,
    "sum": lambda node, x: x.unflatten(1, node.detail).sum(2),
    "max": lambda node, x: _runs(x, node.detail).amax(2),
    "cumsum": lambda node, x: _runs(x, node.detail[0]).cumsum(2),
    "softmax": lambda node, x: _runs(x, node.detail).softmax(2),
    "normalize": lambda node, x: F.layer_norm(
        _runs(x, node.detail[0]), node.detail[:1], eps=node.detail[1]
    ),
    "cast": lambda node, x: x,
}


class Evaluator:
    """Computes `roots` from the `known` nodes and the `constants`. Truth values stay bool."""

    def __init__(self, roots: Sequence[Node], known: Collection[Node]) -> None:
        self.roots, nodes = roots, graph.computed(roots, known)
        self.nodes = [node for node in nodes if node.op != "constant"]
        self._constants = [node for node in nodes if node.op == "constant"]
        # A node's slices are cut at once, so that backward joins their gradients at once.
        self.cuts: dict[Node, list[int]] = defaultdict(list)
        for node in nodes:
            if node.op == "slice":
                ends = 0, node.detail, node.detail + node.width, node.args[0].width
                self.cuts[node.args[0]] = sorted({*self.cuts[node.args[0]], *ends})

    def constants(self, like: Tensor) -> Values:
        return {n: like.new_full((1, 1), n.detail).expand(1, n.width) for n in self._constants}

    def __call__(
        self,
        values: Values,
        dtype: torch.dtype,
        product: Product,
        for_tokens: Callable[[Tensor], Tensor] | None = None,
    ) -> list[Tensor]:
        """Adds to `values`. `for_tokens` repeats a sequence's row for each of its tokens."""
        pieces = dict[Node, Any]()
        for node in self.nodes:
            args = [values[arg] for arg in node.args]
            if for_tokens and node.level == Level.TOKEN:
                pairs = zip(node.args, args, strict=True)
                args = [for_tokens(_flat(x)) if a.level == Level.SEQUENCE else x for a, x in pairs]
            if node.op == "slice":
                if (whole := node.args[0]) not in pieces:
                    spans = [(a, b - a) for a, b in itertools.pairwise(self.cuts[whole])]
                    parts = _flat(args[0]).split([width for _, width in spans], 1)
                    pieces[whole] = dict(zip(spans, parts, strict=True))
                if (piece := pieces[whole].get((node.detail, node.width))) is not None:
                    values[node] = piece
                    continue
            values[node] = _compute(node, args, dtype, product)
        return [_flat(values[root]) for root in self.roots]


def _compute(node: Node, args: list[Tensor], dtype: torch.dtype, product: Product) -> Tensor:
    op = node.op
    if op == "lookup":
        return _flat(F.embedding(_flat(args[0]), args[1], *node.detail))
    if op in _COMPARISONS and any(arg.integer for arg in node.args):  # which stay exact
        pairs = zip(node.args, args, strict=True)
        return _COMPARISONS[op](*[_flat(x) if a.integer else a.detail for a, x in pairs])
    if op not in graph.MOVES:
        first = args[0].bool() if op == "where" else args[0].to(dtype)
        args = [first, *[each.to(dtype) for each in args[1:]]]
    if op == "product":
        x = _flat(args[0])
        x = x if node.detail == 1 else x.unflatten(1, (node.detail, -1))
        return _flat(product(node, x, args[1], *[bias[0] for bias in args[2:]]))
    if op in _ALONG_ROWS:
        found = _ALONG_ROWS[op](node, *map(_flat, args))
        return found if op == "expand" else _flat(found)
    # An expanded argument is still a view, whose shape the others take.
    if shape := next((each.shape[1:] for each in args if each.dim() > 2), None):
        args = [x if x.shape[1:] == shape else x.reshape(-1, *shape) for x in args]
    return _flat((_COMPARISONS.get(op) or getattr(torch, op))(*args))


def _flat(x: Tensor) -> Tensor:
    return x if x.dim() == 2 else x.flatten(1)


def scan(step: Step, sizes: Sequence[int], tensors: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of all tokens and the last states, from the tensors of the step's `sources`."""
    values, states = dict(zip(step.given, tensors, strict=False)), tensors[len(step.given) :]
    batch, dtype = len(states[0]), states[0].dtype
    evaluate = Evaluator(step.results, set(step.sources))
    tokens = {n: x.split(list(sizes)) for n, x in values.items() if n.level == Level.TOKEN}
    contexts = {n: x for n, x in values.items() if n.level == Level.SEQUENCE}
    values |= evaluate.constants(states[0])
    outputs, ended = [], []
    for t, size in enumerate(sizes):
        if size < batch:
            ended.append([each[size:] for each in states])
            states, batch = [each[:size] for each in states], size
            values |= {node: each[:size] for node, each in contexts.items()}
        values |= {node: each[t] for node, each in tokens.items()}
        values |= zip(step.states, states, strict=True)
        results = evaluate(values, dtype, lambda _, *factors: F.linear(*factors))
        results = [y.to(dtype) if len(y) == size else y.to(dtype).expand(size, -1) for y in results]
        outputs.append(results[: len(step.outputs)])
        states = results[len(step.outputs) :]
    columns = *zip(*outputs, strict=True), *zip(states, *reversed(ended), strict=True)
    return [torch.cat(each) for each in columns]
