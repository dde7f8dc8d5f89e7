"""A long depthwise `nn.Conv1d`, as a Conformer has, given to PyTorch in a form that it runs faster.

oneDNN's depthwise kernels take only a few columns of padding. Past that it unfolds each channel and
multiplies matrices, which takes up to eight times as long. They take half a kernel of rows.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels.adoption.operands import is_eager, is_ordinary
from absa_kernels.backends import internals, native

_LEAST_TAPS = 15
_LEAST_WORK = 1 << 16  # multiply-adds, below which the extra views cost more than they gain
_LEAST_CHANNELS = 32  # those kernels work on 8 or 16 at a time


def is_long_depthwise(module: Any) -> bool:
    depthwise = module.groups == module.in_channels == module.out_channels >= _LEAST_CHANNELS
    return depthwise and module.kernel_size[0] >= _LEAST_TAPS and _padding(module) is not None


def call_depthwise(module: Any, input: Any) -> Tensor | None:
    """Its `forward`, or None if stock is to run."""
    if not (is_eager(input) and (own := internals.own_parameters(module, "weight", "bias"))):
        return None
    (weight, bias), padding = own, _padding(module)
    if input.numel() * module.kernel_size[0] < _LEAST_WORK:
        return None
    if not (padding and is_ordinary(input, *own) and internals.convolves_as_stock(module)):
        return None
    if not (torch.backends.mkldnn.enabled and native.isa() in ("avx2", "avx512")):
        return None
    if not (input.dtype is weight.dtype is torch.float32) or internals.any_autocast():
        return None
    if input.dim() != 3 or input.shape[1] != module.groups or input.shape[2] < weight.shape[2]:
        return None
    if padding > weight.shape[2] // 2:  # as a causal layer has, and the backward kernels refuse
        input, padding = F.pad(input, (padding, padding)), 0
    rows = input.contiguous().unsqueeze(3)
    output = F.conv2d(rows, weight.unsqueeze(3), bias, 1, (padding, 0), 1, module.groups)
    return internals.reshaped_as_new(output.contiguous(), output.shape[:3])


def _padding(module: Any) -> int | None:
    """The zeros at each end, if they are too many, and nothing else about it is unusual."""
    taps = module.kernel_size[0]
    if (module.stride, module.dilation, module.padding_mode) != ((1,), (1,), "zeros"):
        return None
    match module.padding:
        case "same" if taps % 2:
            return taps // 2
        case [int(zeros)] if zeros >= _LEAST_TAPS // 2:
            return zeros
    return None
