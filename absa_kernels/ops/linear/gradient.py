"""Linear layers whose output comes by some other means, and whose gradients are the plain ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import internals


def as_linear(output: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A new `output` that is no view, with the gradients of `linear(input, weight, bias)`."""
    return _apply(lambda: output, input, weight, bias)


def bfloat16_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A layer as autocast runs it on a CPU, less a slow transposing copy in backward."""
    rows, weight = input.reshape(-1, weight.shape[1]).bfloat16(), weight.bfloat16()
    bias = None if bias is None else bias.bfloat16()
    output = _apply(lambda: torch.nn.functional.linear(rows, weight, bias), rows, weight, bias)
    return output.view(*input.shape[:-1], weight.shape[0])


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, run: Callable[[], Tensor], input: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        _, of_input, of_weight, _ = ctx.needs_input_grad
        ctx.save_for_backward(input if of_weight else None, weight if of_input else None)
        return run()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (input, weight), rows = ctx.saved_tensors, grad.reshape(-1, grad.shape[-1])
        return (
            None,
            None if weight is None else grad @ weight,
            None if input is None else rows.T @ input.reshape(len(rows), input.shape[-1]),
            rows.sum(0) if ctx.needs_input_grad[3] else None,
        )


_apply = internals.bare_apply(_Linear)
