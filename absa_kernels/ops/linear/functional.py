"""`linear`: the LSTM's own products, for the layers around it."""

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends.internals import any_autocast
from absa_kernels.core import memory, tracing
from absa_kernels.core.plan import Tensors
from absa_kernels.ops.linear.inputs import Inputs
from absa_kernels.ops.linear.op import linear_op


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with the same arguments, results and errors.

    Eager float32 calls on the CPU run on `native`, which uses AVX-512 where PyTorch's BLAS may not.
    PyTorch has the better product for all others, so they go to it unless `triton` is forced.

    Args:
        input: `[..., I]`.
        weight: `[O, I]`.
        bias: `[O]`.

    Returns:
        `input @ weight.T + bias`, which is `[..., O]`.

    Raises:
        RuntimeError: the shapes, dtypes or devices disagree.

    Example:
        >>> linear(torch.ones(1, 3), torch.ones(2, 3), torch.tensor([0.0, 1.0]))
        tensor([[3., 4.]])
    """
    x = Inputs(input, weight, bias)
    if weight is not None and suits_kernels(x) and x.is_a_layer():
        return linear_op(x)[0]
    return torch.nn.functional.linear(input, weight, bias)


def suits_kernels(tensors: Tensors) -> bool:
    """Whether the call is eager, and all are plain float32 tensors where the kernels run."""
    first = tensors[0]
    if tracing.is_observed() or any_autocast() or type(first) not in memory.PLAIN:
        return False
    if first.is_nested or not (first.is_cpu or backends.forced() == "triton"):
        return False
    kind = torch.float32, torch.strided, first.device
    return all(
        x is None
        or (type(x) in memory.PLAIN and (x.dtype, x.layout, x.device) == kind and x.numel())
        for x in tensors
    )
