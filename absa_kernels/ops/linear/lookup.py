"""An embedding's lookup, whose dense gradient is zeroed on huge pages.

Importing this loads the CPU kernels.
"""

from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.core import memory
from absa_kernels.core.plan import empty
from absa_kernels.ops.linear.op import suits_kernels


@native.kernel("Zeros")
def absa_zeros(count: int, output: Tensor) -> None: ...


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ids: Tensor, table: Tensor, padding: int | None) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.shape, ctx.padding = table.shape, padding
        return torch.nn.functional.embedding(ids, table, padding)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        ids, rows = ctx.saved_tensors[0].flatten(), grad.reshape(-1, ctx.shape[1])
        if torch.is_grad_enabled() or internals.transforming() or not _is_plain(rows):
            d_table = rows.new_zeros(ctx.shape).index_add(0, ids, rows)
        else:
            absa_zeros(ctx.shape.numel(), d_table := empty(ctx.shape, rows))
            d_table.index_add_(0, ids, rows)
        if ctx.padding is not None:
            d_table[ctx.padding] = 0
        return None, d_table, None


def _is_plain(rows: Tensor) -> bool:
    return suits_kernels((rows,)) and memory.all_plain((rows,))


look_up = internals.bare_apply(_Lookup)
