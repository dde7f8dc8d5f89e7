"""An embedding's lookup, whose gradient is mostly zeros, and costs what it takes to write them.

A backward pass gives a table one dense gradient: that of a tied output layer, or else a lookup's,
which is zeroed on huge pages. Other lookups, as in a decoder's loop, give sparse ones. Autograd
adds those in place only to a dense one that comes after them, so the dense one is held back.

Importing this loads the CPU kernels.
"""

import weakref
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.core import memory
from absa_kernels.core.plan import empty
from absa_kernels.ops.linear.op import suits_kernels


@native.kernel("Zeros")
def absa_zeros(count: int, output: Tensor) -> None: ...


# For the id of each table that has been looked up, the last pass to give it a dense gradient.
_DENSE_IN: dict[int, int | None] = {}


def look_up(ids: Tensor, table: Tensor, padding: int | None) -> Tensor:
    if internals.after_pass and table.is_leaf and id(table) not in _DENSE_IN:
        _DENSE_IN[id(table)] = None
        weakref.finalize(table, _DENSE_IN.pop, id(table), None)
    return _look_up(ids, table, _held_back(table), padding)


def tied(weight: Tensor) -> Tensor:
    """A linear layer's weight. If it is a table too, its lookups learn of the layer's gradient."""
    return _pass(_held_back(weight), id(weight)) if id(weight) in _DENSE_IN else weight


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ids: Tensor, table: Tensor, late: Tensor, padding: int | None) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.key, ctx.shape, ctx.padding = id(table), table.shape, padding
        return torch.nn.functional.embedding(ids, table, padding)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None, None]:
        ids, rows = ctx.saved_tensors[0].flatten(), grad.reshape(-1, ctx.shape[1])
        if torch.is_grad_enabled() or internals.transforming() or not _is_plain(rows):
            d_table = rows.new_zeros(ctx.shape).index_add(0, ids, rows)
        elif ctx.key in _DENSE_IN and _DENSE_IN[ctx.key] == internals.backward_pass():
            return None, _sparse(ids, rows, ctx.shape, ctx.padding), None, None
        else:
            absa_zeros(ctx.shape.numel(), d_table := empty(ctx.shape, rows))
            d_table.index_add_(0, ids, rows)
            _note_dense(ctx.key)
        if ctx.padding is not None:
            d_table[ctx.padding] = 0
        return None, None, d_table, None


class _Passing(torch.autograd.Function):
    """The identity. With a `key`, it notes that a dense gradient is on its way to that table."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, key: int | None) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.key = key
        return table

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, None]:
        if ctx.key is not None and grad is not None and _is_plain(grad):
            _note_dense(ctx.key)
        return grad, None


def _held_back(table: Tensor) -> Tensor:
    internals.run_last((late := _pass(table, None)).grad_fn)
    return late


def _note_dense(key: int) -> None:
    if key in _DENSE_IN and (current := internals.backward_pass()) >= 0:
        _DENSE_IN[key] = current


def _sparse(ids: Tensor, rows: Tensor, shape: torch.Size, padding: int | None) -> Tensor:
    rows = rows.clone()  # which another tensor's hook may change before they are added
    skipped = -1 if padding is None else padding % shape[0]
    return torch.ops.aten.embedding_sparse_backward(rows, ids, shape[0], skipped, False)


def _is_plain(rows: Tensor) -> bool:
    return suits_kernels((rows,)) and memory.all_plain((rows,))


_look_up, _pass = map(internals.bare_apply, (_Lookup, _Passing))
