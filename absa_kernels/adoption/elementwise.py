"""The calls of converted dropout and activations. Each gives None if stock is to run."""

from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.adoption.operands import FLOATS, is_eager, is_ordinary, is_real
from absa_kernels.ops.dropout.functional import dropout

_FEWEST_DROPPED = 1 << 14  # elements; PyTorch draws fewer in less time than our call takes


def call_dropout(module: Any, input: Any) -> Tensor | None:
    if not (module.training and is_real(input) and input.dtype in FLOATS):
        return None
    if input.numel() < _FEWEST_DROPPED or not is_ordinary(input, draws=True):
        return None
    if not (isinstance(module.p, float) and 0 < module.p < 1):
        return None
    if input.is_contiguous():
        output = dropout(input.float(), module.p)
    else:  # the output needs PyTorch's layout, on which a later `view` may rely
        order = sorted(range(input.dim()), key=input.stride, reverse=True)
        if not (dense := input.permute(order)).is_contiguous():
            return None
        output = dropout(dense.float(), module.p)
        output = output.permute([order.index(axis) for axis in range(input.dim())])
    return input.copy_(output) if module.inplace else output.to(input.dtype)


def call_tanh_gelu(module: Any, input: Any) -> Tensor | None:
    """Hugging Face spells this one out in eight operators."""
    if is_eager(input) and input.is_cpu and input.dtype is torch.float32:
        return (
            torch.nn.functional.gelu(input, approximate="tanh")
            if backends.allows_native()
            else None
        )
    return None
