"""Dropout on the CPU, through csrc/cpu/dropout.cpp."""

from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core import memory, tracing
from absa_kernels.core.plan import empty
from absa_kernels.ops.dropout.functional import Mask, drop_unfused


@native.kernel("Dropout")
def absa_dropout(
    rows: int, width: int, mask: Mask, ids: Tensor | None, input: Tensor, output: Tensor
) -> None: ...


def serves(input: Tensor) -> bool:
    if input.dtype is not torch.float32 or not input.dim() or not memory.all_plain((input,)):
        return False
    eager = not (tracing.is_observed() or internals.transforming())
    return eager and backends.allows_native() and native.status().available


def drop(input: Tensor, mask: Mask, ids: Tensor | None = None) -> Tensor:
    """Of `input`, or of the rows of that matrix which `ids` names."""
    input, width = input.contiguous(), input.shape[-1]
    output = empty(input.shape if ids is None else (*ids.shape, width), input)
    absa_dropout(output.numel() // width, width, mask, ids, input, output)
    return output


class Dropout(torch.autograd.Function):
    """It is linear and its own transpose, so backward applies the same mask."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, mask: Mask) -> Tensor:
        ctx.mask = mask
        return _drop_anyhow(input, mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return (differentiable if serves(gradient) else drop_unfused)(gradient, ctx.mask), None


_apply = internals.bare_apply(Dropout)


def differentiable(input: Tensor, mask: Mask) -> Tensor:
    """It saves no tensor on any back end, so a checkpoint may run it again on another."""
    recorded = input.requires_grad and torch.is_grad_enabled()
    return _apply(input, mask) if recorded else _drop_anyhow(input, mask)


def _drop_anyhow(input: Tensor, mask: Mask) -> Tensor:
    return drop(input, mask) if serves(input) else drop_unfused(input, mask)
