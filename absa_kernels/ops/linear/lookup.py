"""An embedding's lookup, whose gradient is mostly zeros, and costs what it takes to write them.

A backward pass gives a table one dense gradient: that of a tied output layer, or else a lookup's,
which is zeroed on huge pages. Other lookups, as in a decoder's loop, give sparse ones. Autograd
adds those in place only to a dense one that comes after them, so the dense one is held back.

Importing this loads the CPU kernels.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.core import memory
from absa_kernels.core.plan import empty
from absa_kernels.ops.linear.op import suits_kernels


@native.kernel("Zeros")
def absa_zeros(count: int, output: Tensor) -> None: ...


@dataclass
class _Table:
    """What the uses of a table share, while any of their graphs lives."""

    dense_in: int | None = None  # the last backward pass to give it a dense gradient

    def has_dense(self) -> bool:
        return self.dense_in is not None and self.dense_in == internals.backward_pass()

    def note_dense(self) -> None:
        if internals.after_pass and (current := internals.backward_pass()) >= 0:
            self.dense_in = current


def look_up(ids: Tensor, table: Tensor, padding: int | None) -> Tensor:
    passed = _pass(table, None)  # whose node can be held back, and keeps the notes alive
    shared = _notes(table).setdefault(__name__, _Table())
    return _look_up(ids, passed, padding, shared)


def tied(weight: Tensor) -> Tensor:
    """A linear layer's weight. If it is a table too, its lookups learn of the layer's gradient."""
    if not (shared := _notes(weight).get(__name__)):
        return weight
    internals.run_last((passed := _pass(weight, None)).grad_fn)
    return _pass(passed, shared)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, ids: Tensor, table: Tensor, padding: int | None, shared: _Table
    ) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.shared, ctx.following = shared, table.grad_fn
        ctx.shape, ctx.padding = table.shape, padding
        return torch.nn.functional.embedding(ids, table, padding)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None, None]:
        ids, rows = ctx.saved_tensors[0].flatten(), grad.reshape(-1, ctx.shape[1])
        if torch.is_grad_enabled() or internals.transforming() or not _is_plain(rows):
            d_table = rows.new_zeros(ctx.shape).index_add(0, ids, rows)
        elif ctx.shared.has_dense():
            return None, _sparse(ids, rows, ctx.shape, ctx.padding), None, None
        else:
            absa_zeros(ctx.shape.numel(), d_table := empty(ctx.shape, rows))
            d_table.index_add_(0, ids, rows)
            ctx.shared.note_dense()
            internals.run_last(ctx.following)
        if ctx.padding is not None:
            d_table[ctx.padding] = 0
        return None, d_table, None, None


class _Passing(torch.autograd.Function):
    """The identity. It tells a `_Table`, if it has one, that a dense gradient is on its way."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, shared: _Table | None) -> Tensor:
        ctx.shared = shared
        return table

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        if ctx.shared is not None and _is_plain(grad):
            ctx.shared.note_dense()
        return grad, None


def _notes(table: Tensor) -> Any:
    """A dict on the node that sums a leaf's gradients. A weak key would stop `swap_tensors`."""
    return torch.autograd.graph.get_gradient_edge(table).node.metadata if table.is_leaf else {}


def _sparse(ids: Tensor, rows: Tensor, shape: torch.Size, padding: int | None) -> Tensor:
    rows = rows.clone()  # which another tensor's hook may change before they are added
    skipped = -1 if padding is None else padding % shape[0]
    return torch.ops.aten.embedding_sparse_backward(rows, ids, shape[0], skipped, False)


def _is_plain(rows: Tensor) -> bool:
    return suits_kernels((rows,)) and memory.all_plain((rows,))


_look_up, _pass = map(internals.bare_apply, (_Lookup, _Passing))
