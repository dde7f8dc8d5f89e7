"""A linear layer as autocast runs it on a CPU, less a slow transposing copy in backward."""

from typing import Any

import torch
from torch import Tensor


def bfloat16_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows = input.reshape(-1, weight.shape[1]).bfloat16()
    output = _Linear.apply(rows, weight.bfloat16(), None if bias is None else bias.bfloat16())
    return output.view(*input.shape[:-1], weight.shape[0])


class _Linear(torch.autograd.Function):
    """It takes a matrix. With more dimensions the result would be a view, which cannot change."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(input, weight)
        return torch.nn.functional.linear(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            grad @ weight if wanted[0] else None,
            grad.T @ input if wanted[1] else None,
            grad.sum(0) if wanted[2] else None,
        )
