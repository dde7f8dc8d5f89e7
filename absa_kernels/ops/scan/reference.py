"""A graph on PyTorch's operators: for what leaves the loop, and for the loop off the CPU.

A node's tensor is `[rows, width]`, with one row if it is shared. Nothing here waits for a device,
so a CUDA graph can capture it.
"""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels.backends import internals
from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Level, Node, Step

Product = Callable[..., Tensor]  # of a node, its input, its weight and any bias

_COMPARISONS = {"less": operator.lt, "at_most": operator.le, "equal": operator.eq}
_AS_THEY_ARE = graph.MOVES | {"lookup", "integer"}  # whose arguments need not be floats
_DTYPE, _PRODUCT, _FOR_TOKENS = range(3)  # the first slots


def _in_runs(x: Tensor, n: int, function: Callable[[Tensor], Tensor]) -> Tensor:
    return function(x) if x.shape[1] == n else function(x.unflatten(1, (-1, n))).flatten(1)


def _same_rows(*tensors: Tensor) -> list[Tensor]:
    rows = next((x.shape[0] for x in tensors if x.shape[0] != 1), 1)
    return [x.expand(rows, -1) if x.shape[0] == 1 else x for x in tensors]


def _join(node: Node, *parts: Tensor) -> Tensor:
    return torch.cat(_same_rows(*parts), 1)


def _expand(node: Node, x: Tensor) -> Tensor:
    outer, n, inner = node.detail
    return x.unflatten(1, (outer, 1, inner)).repeat(1, 1, n, 1).flatten(1)


def _sum(node: Node, x: Tensor) -> Tensor:
    return x.sum(1, True) if node.width == 1 else x.unflatten(1, node.detail).sum(2).flatten(1)


def _normalize(node: Node, x: Tensor) -> Tensor:
    n, epsilon = node.detail
    return _in_runs(x, n, lambda runs: torch.layer_norm(runs, (n,), eps=epsilon))


def _product(node: Node, product: Product, x: Tensor, *parameters: Tensor) -> Tensor:
    return _in_runs(x, x.shape[1] // node.detail, lambda runs: product(node, runs, *parameters))


def _ranks(node: Node, x: Tensor) -> Tensor:
    n, k, descending, stable, ordered = node.detail
    runs = x.unflatten(1, (-1, n))
    if not stable:
        index = runs.topk(k, -1, descending, ordered).indices
    else:
        index = (
            runs.argmax(-1) if k == 1 else runs.argsort(dim=-1, descending=descending, stable=True)
        )
    return index.flatten(1).to(x.dtype)


def _take(node: Node, x: Tensor, index: Tensor) -> Tensor:
    (n, k), (x, index) = node.detail, _same_rows(x, index)
    return x.unflatten(1, (-1, n)).gather(2, index.long().unflatten(1, (-1, k))).flatten(1)


def _put(node: Node, x: Tensor, index: Tensor) -> Tensor:
    n, k = node.detail
    x, index = (each.unflatten(1, (-1, k)) for each in _same_rows(x, index))
    return x.new_zeros(*x.shape[:2], n).scatter_add(2, index.long(), x).flatten(1)


def _integer(node: Node, *tensors: Tensor) -> Tensor:
    (function, args, named), given = node.detail, iter(tensors)
    return function(*[next(given) if each is ... else each for each in args], **named)


def _gather(node: Node, x: Tensor) -> Tensor:
    if internals.recording():  # whose tensors must not be kept
        return x.index_select(1, torch.tensor(node.detail, device=x.device))
    return x.index_select(1, _index(node.detail, x.device))


@functools.cache
def _index(columns: tuple[int, ...], device: torch.device) -> Tensor:
    """Kept for good, since a CUDA graph may hold its address."""
    with torch.inference_mode(False):
        return torch.tensor(columns, device=device)


_ALONG_ROWS: dict[str, Callable[..., Tensor]] = {  # of the node and its arguments
    "slice": lambda node, x: x.narrow(1, node.detail, node.width),
    "join": _join,
    "gather": _gather,
    "expand": _expand,
    "sum": _sum,
    "max": lambda node, x: _in_runs(x, node.detail, lambda runs: runs.amax(-1, True)),
    "cumsum": lambda node, x: _in_runs(x, node.detail[0], lambda runs: runs.cumsum(-1)),
    "softmax": lambda node, x: _in_runs(x, node.detail, lambda runs: runs.softmax(-1)),
    "normalize": _normalize,
    "ranks": _ranks,
    "take": _take,
    "put": _put,
    "integer": _integer,
    "lookup": lambda node, ids, table: F.embedding(ids, table, *node.detail).flatten(1),
}


class Evaluator:
    """The calls that compute `roots` from `known` nodes, on numbered slots. Truth stays bool.

    With `in_loop`, each sequence has one token. Otherwise its rows are repeated for its tokens.
    """

    def __init__(self, roots: Sequence[Node], known: Sequence[Node], in_loop: bool) -> None:
        self.in_loop, nodes = in_loop, graph.computed(roots, set(known))
        self._constants = [node for node in nodes if node.op == "constant"]
        self._slots: dict[Any, int] = dict(zip([*known, *self._constants], itertools.count(3)))
        self._first = 3 + len(known) + len(self._constants)
        self._calls: list[tuple[Callable[..., Any], Sequence[int]]] = []
        self._cuts: dict[Node, set[int]] = defaultdict(set)
        for node in nodes:
            if node.op == "slice":
                whole = node.args[0]
                self._cuts[whole] |= {0, node.detail, node.detail + node.width, whole.width}
        for node in nodes:
            if node.op != "expand":  # which most readers need not have made
                self._slot(node)
        self._roots = [*map(self._slot, roots)]

    def constants(self, like: Tensor) -> list[Tensor]:
        return [like.new_full((1, 1), n.detail).expand(1, n.width) for n in self._constants]

    def __call__(
        self,
        tensors: Sequence[Tensor],
        dtype: torch.dtype,
        product: Product,
        for_tokens: Any = None,
    ) -> list[Tensor]:
        """The tensors are those of the known nodes, and then the `constants`."""
        values: list[Any] = [dtype, product, for_tokens, *tensors]
        for function, slots in self._calls:
            values.append(function(*[values[slot] for slot in slots]))
        return [values[slot] for slot in self._roots]

    def _emit(self, function: Callable[..., Any], *slots: int, key: Any = None) -> int:
        """A call with a `key` is made only once."""
        if key is None or key not in self._slots:
            self._slots[key] = self._first + len(self._calls)
            self._calls.append((function, slots))
        return self._slots[key]

    def _slot(self, node: Node) -> int:
        if node not in self._slots:
            self._slots[node] = self._lower(node)
        return self._slots[node]

    def _read(self, arg: Node, reader: Node, floats: bool = True) -> int:
        slot = self._slot(arg)
        if floats and (arg.truth or arg.integer):
            slot = self._emit(Tensor.to, slot, _DTYPE, key=("floats", slot))
        if not self.in_loop and (arg.level, reader.level) == (Level.SEQUENCE, Level.TOKEN):
            slot = self._emit(_call, _FOR_TOKENS, slot, key=("tokens", slot))
        return slot

    def _lower(self, node: Node) -> int:
        op, args = node.op, node.args
        if op == "cast":
            return self._read(args[0], node)
        if op == "slice":  # all are cut at once, so that backward joins their gradients at once
            spans = [(a, b - a) for a, b in itertools.pairwise(sorted(self._cuts[args[0]]))]
            if (span := (node.detail, node.width)) in spans:
                split = operator.methodcaller("split_with_sizes", [n for _, n in spans], 1)
                pieces = self._emit(split, self._slot(args[0]), key=("split", args[0]))
                return self._emit(operator.itemgetter(spans.index(span)), pieces)
        if op == "product":
            biases = [self._emit(operator.itemgetter(0), self._slot(each)) for each in args[2:]]
            factors = self._read(args[0], node), self._slot(args[1]), *biases
            return self._emit(functools.partial(_product, node), _PRODUCT, *factors)
        if op in _ALONG_ROWS:
            slots = [self._read(arg, node, op not in _AS_THEY_ARE) for arg in args]
            return self._emit(functools.partial(_ALONG_ROWS[op], node), *slots)
        if op in _COMPARISONS and any(arg.integer for arg in args):  # which stay exact
            slots = [
                self._read(x, node, False) if x.integer else self._emit(_giving(x.detail))
                for x in args
            ]
            return self._emit(_COMPARISONS[op], *slots)
        return self._elementwise(node)

    def _elementwise(self, node: Node) -> int:
        """PyTorch broadcasts the arguments that are expanded in one way, if one other is not."""
        ways = [arg.detail if arg.op == "expand" else None for arg in node.args]
        way = next(filter(None, ways), None)
        way = None if ways.count(way) == len(ways) else way
        outer, n, inner = way or (1, 1, 1)
        slots = []
        for i, arg in enumerate(node.args):
            broadcast, condition = way and ways[i] == way, node.op == "where" and i == 0
            source = arg.args[0] if broadcast else arg
            slot = self._read(source, node, not condition)
            if condition and not source.truth:
                slot = self._emit(Tensor.bool, slot)
            if outer * inner > 1:
                shape = outer, 1 if broadcast else n, inner
                slot = self._emit(operator.methodcaller("unflatten", 1, shape), slot)
            slots.append(slot)
        slot = self._emit(_COMPARISONS.get(node.op) or getattr(torch, node.op), *slots)
        return self._emit(operator.methodcaller("flatten", 1), slot) if outer * inner > 1 else slot


def _call(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return function(x)


def _giving(value: float) -> Callable[[], float]:
    return lambda: value


def _linear(node: Node, *factors: Tensor) -> Tensor:
    return F.linear(*factors)


class Loop:
    """Runs one step over many, as `native.Kernel` does."""

    def __init__(self, step: Step) -> None:
        self.step, self.evaluate = step, Evaluator(step.results, step.sources, in_loop=True)

    def __call__(self, sizes: Sequence[int], tensors: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of all tokens and the last states, from the tensors of the `sources`."""
        step, states = self.step, tensors[len(self.step.given) :]
        dtype, constants = states[0].dtype, self.evaluate.constants(states[0])
        given = [
            _by_step(node, x.bool() if node.truth else x, sizes)
            for node, x in zip(step.given, tensors, strict=False)
        ]
        outputs, ended = [], []
        for t, size in enumerate(sizes):
            if size < len(states[0]):
                ended.append([each[size:] for each in states])
                states = [each[:size] for each in states]
            results = self.evaluate([*[x[t] for x in given], *states, *constants], dtype, _linear)
            for i, node in enumerate(step.results):
                if node.truth or node.level == Level.SHARED:
                    results[i] = results[i].to(dtype).expand(size, -1)
            outputs.append(results[: len(step.outputs)])
            states = results[len(step.outputs) :]
        columns = *zip(*outputs, strict=True), *zip(states, *reversed(ended), strict=True)
        return [torch.cat(each) for each in columns]


def _by_step(node: Node, x: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    if node.level == Level.TOKEN:
        return x.split(list(sizes))
    rows = {size: x[:size] if node.level == Level.SEQUENCE else x for size in set(sizes)}
    return [rows[size] for size in sizes]
