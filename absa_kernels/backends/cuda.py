"""The `cuda` back end's runtime: the library that is built from csrc/cuda.

It has its own copy of the CUDA runtime, and shares the driver with PyTorch's. So both see the same
current device, and a stream or an address from one is good in the other.
"""

import ctypes
import functools
from typing import Any

import torch

from absa_kernels.backends import library
from absa_kernels.backends.status import Status


class CudaError(RuntimeError):
    """A call into the library failed."""


def status() -> Status:
    return _load()[1]


def refusal(device: torch.device) -> str | None:
    if device.type == "cuda":
        return None
    return f"it runs on NVIDIA GPUs, and the tensors are on {device}"


def call(name: str, device: int, *arguments: Any) -> None:
    """Calls one of the library's functions with the GPU of that index current."""
    function = _function(_load()[0], name)
    if device == torch._C._cuda_getDevice():
        failure = function(*arguments)
    else:
        with torch.cuda.device(device):
            failure = function(*arguments)
    if failure:
        raise CudaError(f"{name} failed on cuda:{device}: {failure.decode()}")


def stream(device: int) -> ctypes.c_void_p:
    """The current one, as compiled graphs get it: without `torch.cuda.Stream` around it."""
    return ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(device))


@functools.cache
def _load() -> tuple[ctypes.CDLL | None, Status]:
    loaded, found = library.load("cuda")
    if loaded is None:
        return None, found
    if torch.version.hip:
        reason = "it needs an NVIDIA GPU, and this PyTorch is for ROCm"
    elif not torch.cuda.is_available():
        reason = "PyTorch sees no GPU"
    elif failure := _function(loaded, "absa_cuda_check_driver")():
        reason = f"the driver cannot run what this nvcc built: {failure.decode()}"
    else:
        return loaded, found
    return None, Status(built=True, available=False, reason=reason)


@functools.cache
def _function(loaded: ctypes.CDLL, name: str) -> Any:
    function = loaded[name]
    function.restype = ctypes.c_char_p  # null, or the reason why it failed
    return function
