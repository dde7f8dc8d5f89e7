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
    if tracing.is_observed(input) or any_autocast() or not _is_ours(input, weight):
        return torch.nn.functional.linear(input, weight, bias)
    return dense_op(Inputs(input, weight, bias))[0]


def _is_ours(input: Tensor, weight: Tensor) -> bool:
    if input.dtype != torch.float32 or not (input.is_cpu or backends.forced() == "triton"):
        return False
    return not tracing.is_observed(weight) and input.numel() * weight.numel() > 0
