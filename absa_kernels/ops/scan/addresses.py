"""Follows a step's tensors through every view, copy and write, by their addresses.

Each tensor has a twin of int64 with the same strides, whose entries name a sequence and a column of
some node. An operator that only moves values is simply run on the twins, so none needs a rule, and
a write through one view shows in all the others. Nodes for moves are made only when arithmetic
reads a twin. That is also where values of different sequences are found to meet.
"""

import itertools

import torch
from torch import Tensor

from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.graph import Node
from absa_kernels.ops.scan.refusal import Unfusable

_ROW = 1 << 40  # an entry is this times (its sequence + 1), or times 0 for all, plus an address
_MOST_PARTS = 64  # of a join, beyond which a gather is made
MIXED = "it mixes the sequences of a batch, or treats them differently"


class Addresses:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.nodes: list[Node] = []
        self.starts = [0]
        self.reads: dict[tuple[int, ...], Node] = {}

    def of(self, node: Node) -> Tensor:
        """`[width]`: new addresses for the node's columns, in no sequence."""
        self.nodes.append(node)
        self.starts.append(self.starts[-1] + node.width)
        return torch.arange(*self.starts[-2:])

    def in_rows(self, twin: Tensor, dim: int) -> Tensor:
        """Shares a twin that is in no sequence out among them, along a dimension."""
        rows = torch.arange(self.batch).repeat_interleave(twin.shape[dim] // self.batch)
        return twin + (rows + 1).view(-1, *[1] * (twin.dim() - dim - 1)) * _ROW

    def by_sequence(self, *twins: Tensor) -> Tensor:
        """`[batch, n]`: the positions of each sequence's entries in twins of one shape."""
        rows = torch.stack([twin.flatten() // _ROW for twin in twins]).amax(0)
        rows, order = rows.sort(stable=True)
        if len(rows) % self.batch or not len(rows):
            raise Unfusable(MIXED)
        if (rows.view(self.batch, -1) != torch.arange(1, self.batch + 1)[:, None]).any():
            raise Unfusable(MIXED)
        return order.view(self.batch, -1)

    def write(self, node: Node, order: Tensor, shape: tuple[int, ...]) -> Tensor:
        """The twin of a tensor whose entries at `order` are the node's columns."""
        entries = self.in_rows(self.of(node).expand(self.batch, -1), 0)
        return torch.empty(order.numel(), dtype=torch.int64).put_(order, entries).view(shape)

    def read(self, entries: Tensor) -> Node:
        """The node for `[batch, ...]` entries, which must be the same columns of each sequence."""
        entries = entries.reshape(self.batch, -1)
        rows, columns = entries // _ROW, entries % _ROW
        own = (rows == 0) | (rows == torch.arange(1, self.batch + 1)[:, None])
        if not own.all() or (columns != columns[0]).any():
            raise Unfusable(MIXED)
        # The same columns give the same node, so that a square is known for one.
        if (key := tuple(columns[0].tolist())) not in self.reads:
            self.reads[key] = self._node(columns[0])
        return self.reads[key]

    def _node(self, columns: Tensor) -> Node:
        if shape := _repeats(columns):
            return graph.expand(self._node(columns.view(shape)[:, 0].flatten()), *shape)
        owners = torch.bucketize(columns.contiguous(), torch.tensor(self.starts), right=True) - 1
        changes = owners.diff() != 0
        for cuts in changes, changes | (columns.diff() != 1):
            if 0 < cuts.sum() < min(_MOST_PARTS, 2 + len(columns) // 4):
                pieces = columns.tensor_split(cuts.nonzero().flatten() + 1)
                return _joined([self._node(piece) for piece in pieces])
        if not cuts.any():
            owner = int(owners[0])
            return graph.part(self.nodes[owner], int(columns[0]) - self.starts[owner], len(columns))
        used, which = owners.unique(return_inverse=True)
        sources = [self.nodes[owner] for owner in used.tolist()]
        starts = torch.tensor([0, *itertools.accumulate(each.width for each in sources)])
        index = columns - torch.tensor(self.starts)[owners] + starts[which]
        return Node("gather", len(columns), [_joined(sources)], tuple(index.tolist()))


def _joined(parts: list[Node]) -> Node:
    if len({each.integer for each in parts}) > 1:
        raise Unfusable("it joins integers that it was given with others that it has computed")
    return graph.join(parts)


def _repeats(columns: Tensor) -> tuple[int, int, int] | None:
    """`(outer, n, inner)`, if in that shape the columns are the same all along `n`."""
    again = (columns == columns[0]).nonzero().flatten().tolist()
    if len(again) < 2:
        return None
    inner = again[1]
    n = sum(at == i * inner for i, at in enumerate(again))
    if len(columns) % (n * inner):
        return None
    blocks = columns.view(-1, n, inner)
    return (len(blocks), n, inner) if (blocks == blocks[:, :1]).all() else None
