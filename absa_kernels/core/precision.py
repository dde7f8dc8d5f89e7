"""Which dtype an op computes in."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from absa_kernels.backends.internals import any_autocast

T = TypeVar("T", Tensor, Tensor | None)

_HALVES = (torch.bfloat16, torch.float16)


def accumulator(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def widen(tensor: T) -> T:
    """Half-precision tensors as float32; anything else as it is."""
    if tensor is not None and tensor.dtype in _HALVES:
        return tensor.float()
    return tensor


def widened(x: Any) -> Any:
    """An op's inputs with `widen` applied to each tensor."""
    return x._make([widen(item) if isinstance(item, Tensor) else item for item in x])


def autocasting(tensor: Tensor) -> bool:
    return (
        any_autocast()
        and not tensor.is_meta  # torch 2.11 cannot trace `is_autocast_available`
        and torch.is_autocast_enabled(tensor.device.type)
    )


def autocast(tensor: T) -> T:
    """The tensor as autocast would hand it to a matrix product."""
    if (
        isinstance(tensor, Tensor)
        and autocasting(tensor)
        and tensor.dtype in (torch.float32, torch.bfloat16, torch.float16)
    ):
        return tensor.to(torch.get_autocast_dtype(tensor.device.type))
    return tensor
