"""The highway layer in stock PyTorch: its definition, and the `torch` back end."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from absa_kernels.core.precision import widen
from absa_kernels.ops.highway.inputs import Inputs


def highway(x: Inputs) -> Tensor:
    rewritten = (widen(linear(x.input, x.weight)) + x.shift).tanh()
    gate = widen(linear(x.input, x.gate_weight, x.gate_bias)).sigmoid()
    return (x.scale[:, None] * torch.lerp(widen(x.input), rewritten, gate)).to(x.input.dtype)
