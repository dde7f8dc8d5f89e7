"""Makes the nodes of primitives. Each method takes twins of `Addresses`, and returns one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.addresses import Addresses
from absa_kernels.ops.scan.graph import Level, Node, Ranking
from absa_kernels.ops.scan.ranges import Ranges
from absa_kernels.ops.scan.refusal import Unfusable

_MOST_RANKED = 4096  # as in csrc/cpu/scan_indices.cpp


class Arithmetic:
    def __init__(self, addresses: Addresses, dtype: torch.dtype) -> None:
        self.addresses, self.ranges = addresses, Ranges()
        self.exact = 2 / torch.finfo(dtype).eps  # floats hold every index up to this

    def elementwise(self, op: str, twins: Sequence[Tensor], shape: torch.Size) -> Tensor:
        order, nodes = self._aligned(twins, shape)
        if op not in graph.COMPARISONS or not all(n.integer or n.op == "constant" for n in nodes):
            nodes = [_floats(node) for node in nodes]
        node = nodes[0] if op == "cast" else graph.apply(op, *nodes)
        return self.addresses.write(node, order, shape)

    def on_integers(
        self, call: graph.IntegerCall, twins: Sequence[Tensor], shape: torch.Size, floats: bool
    ) -> Tensor | None:
        """None, unless the operands are given integers, or `floats` that do not read the state."""
        order, nodes = self._aligned(twins, shape)
        if not all(node.level < Level.STEP if floats else node.integer for node in nodes):
            return None
        return self.addresses.write(Node("integer", nodes[0].width, nodes, call), order, shape)

    def along(self, name: str, twin: Tensor, dim: Any = None, *rest: Any) -> Tensor:
        """A reduction or a normalisation over some dimensions."""
        if name == "native_layer_norm":
            dim = range(-len(dim), 0)
        dims = sorted(d % twin.dim() for d in ([dim] if isinstance(dim, int) else dim or ()))
        dims = dims or list(range(twin.dim()))
        last = list(range(-len(dims), 0))
        moved = twin.movedim(dims, last)
        order, entries = self._runs(moved.flatten(-len(dims)))
        runs, n = entries.shape[1:]
        if name == "sum":  # which need not move its dimension
            inner = math.gcd(runs, math.prod(twin.shape[dims[-1] + 1 :]))
            x = self.addresses.read(entries.unflatten(1, (-1, inner)).mT)
            node = graph.total(_floats(x), runs // inner, n, inner)
            return self.addresses.write(node, order, (-1,))
        x = _floats(self.addresses.read(entries))
        if name == "amax":
            return self.addresses.write(Node("max", runs, [x], n), order, (-1,))
        if name == "native_layer_norm":
            node = Node("normalize", x.width, [x], (n, rest[-1]))
        else:
            node = Node(name.strip("_"), x.width, [x], (n, False) if name == "cumsum" else n)
        found = self._write_runs(node, order, (-1,)).view(moved.shape)
        return found.movedim(last, dims).contiguous()

    def linear(
        self, twin: Tensor, split: Callable[[list[int]], list[Node]], bias: Sequence[Node]
    ) -> Tensor:
        """A product on a join is split, so that the part without the state can leave the loop.

        `split` gives the weight in parts of those depths.
        """
        order, entries = self._runs(twin)
        x, groups = self.addresses.read(entries), entries.shape[1]
        parts = [[x]]
        if x.op == "join" and groups == 1:
            parts = [[x.args[0]]]
            for before, each in zip(x.args, x.args[1:], strict=False):
                parts[-1].append(each) if each.level == before.level else parts.append([each])
        inputs, terms = [graph.join(each) for each in parts], []
        weights = split([x.width // groups for x in inputs])
        for x, weight in sorted(zip(inputs, weights, strict=True), key=lambda pair: pair[0].level):
            units = weight.width // (x.width // groups)
            terms.append(Node("product", groups * units, [x, weight, *bias], groups))
            bias = ()
        return self._write_runs(sum(terms[1:], terms[0]), order, twin.shape[:-1])

    # Indices

    def node(self, twin: Tensor) -> Node:
        return self._aligned([twin], twin.shape)[1][0]

    def is_within(self, twin: Tensor, low: float, high: float) -> bool:
        least, greatest = self.ranges[self.node(twin)]
        return low <= least and greatest <= high

    def is_exact(self, twin: Tensor, dtype: torch.dtype) -> bool:
        """Whether the graph computes the same integers as PyTorch does in that dtype."""
        low, high = (
            max(torch.iinfo(dtype).min, -self.exact),
            min(torch.iinfo(dtype).max, self.exact),
        )
        return self.node(twin).integer or self.is_within(twin, low, high)

    def lookup(self, ids: Tensor, table: Node, width: int, padding: Any, wraps: bool) -> Tensor:
        order, entries = self._runs(ids[..., None])
        rows = self.addresses.read(entries)
        if wraps:
            rows = _checked(rows, table.width // width, wraps)
        node = Node("lookup", rows.width * width, [rows, table], tuple(padding))
        return self._write_runs(node, order, ids.shape)

    def ranks(self, twin: Tensor, dim: int, ranking: Ranking) -> Tensor:
        if ranking.n > _MOST_RANKED and ranking.k > 1:
            raise Unfusable(f"it sorts more than {_MOST_RANKED} values")
        order, entries = self._runs(moved := twin.movedim(dim, -1))
        x = self.addresses.read(entries)
        if x.integer or ranking.n > self.exact:
            raise Unfusable("it sorts integers, or more values than its dtype can number")
        node = Node("ranks", entries.shape[1] * ranking.k, [x], ranking)
        return self._write_runs(node, order, moved.shape[:-1]).movedim(-1, dim)

    def indexed(
        self, op: str, twin: Tensor, dim: int, index: Tensor, n: int, **rules: bool
    ) -> Tensor:
        """`take` from runs of n along a dimension, or `put` into them, by `_index`'s rules."""
        order, entries = self._runs(moved := index.movedim(dim, -1))
        groups, k = entries.shape[1:]
        values = twin.movedim(dim, -1)[(*map(slice, moved.shape[: -1 if op == "take" else None]),)]
        x = self.addresses.read(values.reshape(-1, values.shape[-1])[order])
        args = _floats(x), self._index(self.addresses.read(entries), n, k, **rules)
        node = Node(op, groups * (k if op == "take" else n), args, (n, k))
        return self._write_runs(node, order, moved.shape[:-1]).movedim(-1, dim)

    def _index(self, ids: Node, n: int, k: int, wraps: bool = False, apart: bool = False) -> Node:
        """As floats that are sure to be in range, since no kernel raises PyTorch's error."""
        if apart and k > 1 and not (ids.op == "ranks" and ids.detail.k == k):
            raise Unfusable("it scatters values by indices that may repeat")
        if n > self.exact:
            raise Unfusable("it indexes more values than its dtype can number")
        if ids.integer:
            return _floats(_checked(ids, n, wraps))
        if self.ranges[ids][0] < 0 or self.ranges[ids][1] >= n:
            raise Unfusable("it indexes by computed values that may be out of range")
        return ids

    # Runs

    def _aligned(self, twins: Sequence[Tensor], shape: torch.Size) -> tuple[Tensor, list[Node]]:
        twins = [each.expand(shape) for each in twins]
        order = self.addresses.by_sequence(*twins)
        return order, [self.addresses.read(twin.take(order)) for twin in twins]

    def _runs(self, twin: Tensor) -> tuple[Tensor, Tensor]:
        """The order of the runs along the last dimension, and their entries `[batch, runs, n]`."""
        order = self.addresses.by_sequence(twin[..., 0])
        return order, twin.reshape(-1, twin.shape[-1])[order]

    def _write_runs(self, node: Node, order: Tensor, leading: Sequence[int]) -> Tensor:
        n = node.width // order.shape[1]
        return self.addresses.write(node, order[..., None] * n + torch.arange(n), (*leading, n))


def _floats(node: Node) -> Node:
    return Node("cast", node.width, [node]) if node.integer else node


def _checked(ids: Node, n: int, wraps: bool) -> Node:
    return Node("integer", ids.width, [ids], graph.IntegerCall(_in_range, (..., n, wraps), {}))


def _in_range(ids: Tensor, n: int, wraps: bool) -> Tensor:
    """Raises if one is not. With `wraps`, those below zero count from the end."""
    numbers = torch.arange(n, device=ids.device)
    return numbers[ids] if wraps else numbers.index_select(0, ids.flatten()).view(ids.shape)
