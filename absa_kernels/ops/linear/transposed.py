"""`input @ weight + bias` on the CPU, for a weight that is stored as `[I, O]`.

These are the three products of `linear` in other roles: its input's gradient is this output, its
output is this input's gradient, and its weight's gradient has the two factors swapped.
Importing this loads the CPU kernels.
"""

from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.core import memory
from absa_kernels.core.plan import empty
from absa_kernels.ops.linear import sparing
from absa_kernels.ops.linear.native import absa_linear_backward, absa_linear_forward
from absa_kernels.ops.linear.op import Inputs, suits_kernels


def transposed_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For an eager call on plain float32 tensors whose shapes fit, and which are not empty."""
    backends.record("native")
    return _apply(input.contiguous(), weight.contiguous(), bias)


class _TransposedLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        width, columns = weight.shape
        ctx.save_for_backward(input, weight)
        ctx.described = memory.describe((input, weight))
        output = empty((*input.shape[:-1], columns), input)
        x, rows = Inputs(output, weight, None), input.numel() // width
        absa_linear_backward(rows, columns, width, x, input, {"input": output})
        return output if bias is None else output.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        rows, d_input, d_weight = grad.reshape(-1, grad.shape[-1]), None, None
        plain = memory.still_plain((input, weight), ctx.described) and memory.all_plain((grad,))
        recorded = torch.is_grad_enabled() or internals.transforming()
        if recorded or not (plain and suits_kernels((grad,))):
            d_input = grad @ weight.T if wanted[0] else None
            d_weight = input.reshape(len(rows), -1).T @ rows if wanted[1] else None
        else:
            x = Inputs(rows.contiguous(), weight.contiguous(), None)
            sizes = len(rows), weight.shape[1], weight.shape[0]
            if wanted[0]:
                absa_linear_forward(*sizes, x, d_input := empty(input.shape, input))
            large = rows.numel() * len(weight) >= sparing.LEAST_WORK
            if sparing.wants_weight(ctx) if large else wanted[1]:
                d_weight = empty(weight.shape, weight)
                absa_linear_backward(*sizes, x, input.contiguous(), {"weight": d_weight})
        return d_input, d_weight, rows.sum(0) if wanted[2] else None


_apply = internals.bare_apply(_TransposedLinear)
