"""`linear`: the LSTM's own products, for the layers around it."""

import torch
from torch import Tensor

from absa_kernels import backends, tracing
from absa_kernels.dense.inputs import Inputs
from absa_kernels.dense.op import dense_op
from absa_kernels.precision import any_autocast


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear` for `input [..., I]`, `weight [O, I]` and `bias [O]`.

    Eager float32 calls on the CPU run on `native`, which uses AVX-512 where PyTorch's BLAS may not.
    PyTorch has the better product for all others, so they go to it unless `triton` is forced.
    """
    if suits_kernels(input, weight):
        return dense_op(Inputs(input, weight, bias))[0]
    return torch.nn.functional.linear(input, weight, bias)


def suits_kernels(input: Tensor, weight: Tensor) -> bool:
    if tracing.is_observed(input) or tracing.is_observed(weight) or any_autocast():
        return False
    placed = input.is_cpu or backends.forced() == "triton"
    return placed and input.dtype == torch.float32 and input.numel() * weight.numel() > 0
