"""What a converted layer asks of a call before it takes that from PyTorch."""

from typing import Any

import torch

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core import memory
from absa_kernels.core.tracing import is_observed

FLOATS = torch.float32, torch.bfloat16, torch.float16


def is_eager(input: Any) -> bool:
    """Whether it is a plain tensor, and no tracer or dispatch mode is watching."""
    return type(input) in memory.PLAIN and not is_observed()


def is_real(input: Any) -> bool:
    """The same, but a dispatch mode may be watching."""
    return type(input) in memory.PLAIN and not internals.recording()


def is_unwatched() -> bool:
    """Whether no tracer, mode or forced back end asks for the stock layer's very operators."""
    return not (is_observed() or internals.intercepting()) and backends.allows_native()


def is_forced() -> bool:
    return (backends.forced() or backends.default()) == "native"


def is_ordinary(*tensors: Any, draws: bool = False) -> bool:
    """Whether our op may take the place of PyTorch's function on these tensors.

    If it `draws` a mask, no mode or forced back end has a say: a checkpoint may run the call again
    outside that block, and has to get the same mask.
    """
    if internals.transforming() or not native.isa():
        return False
    if not draws and not is_unwatched():
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in memory.PLAIN or not tensor.is_cpu or tensor.is_nested
        ):
            return False
    return memory.all_plain(tensors)


def is_bare(module: Any) -> bool:
    """Whether calling it would do nothing but run its class's `forward`."""
    return not ("forward" in vars(module) or internals.does_more_than_forward(module))


def is_matrix(weight: Any) -> bool:
    return type(weight) in memory.PLAIN and weight.dim() == 2
