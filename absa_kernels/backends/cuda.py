"""The `cuda` back end's runtime: the library that is built from csrc/cuda.

It has its own copy of the CUDA runtime, and shares the driver with PyTorch's. So both see the same
current device, and a stream or an address from one is good in the other.
"""

import ctypes
import functools
from typing import Any

import torch

from absa_kernels.backends import internals, library
from absa_kernels.backends.status import BackendError, Broken, Status


def status() -> Status:
    return _load()[1]


def unsupported_reason(device: torch.device) -> str | None:
    if device.type == "cuda":
        return None
    return f"it runs on NVIDIA GPUs, and the tensors are on {device}"


def loaded() -> ctypes.CDLL:
    """The library, once `status` has said that it is available."""
    found = _load()[0]
    assert found is not None
    return found


def call(name: str, device: int, *arguments: Any) -> None:
    """Calls one of the library's functions with the GPU of that index current."""
    function = _function(_load()[0], name)
    if device == internals.current_gpu():
        failure = function(*arguments)
    else:
        with torch.cuda.device(device):
            failure = function(*arguments)
    if failure:
        raise BackendError(f"{name} failed on cuda:{device}: {failure.decode()}")


def stream(device: int) -> ctypes.c_void_p:
    """The current one, as compiled graphs get it: without `torch.cuda.Stream` around it."""
    return ctypes.c_void_p(internals.raw_stream(device))


@functools.cache
def _load() -> tuple[ctypes.CDLL | None, Status]:
    built, found = library.load("cuda")
    if built is None:
        return None, found
    if torch.version.hip:
        return None, Status(True, False, "it needs an NVIDIA GPU, and this PyTorch is for ROCm")
    if not torch.cuda.is_available():
        return None, Status(True, False, "PyTorch sees no GPU")
    if failure := _function(built, "absa_cuda_check_driver")():
        reason = f"the driver cannot run what this nvcc built: {failure.decode()}"
        return None, Broken(True, False, reason)
    return built, found


@functools.cache
def _function(built: ctypes.CDLL, name: str) -> Any:
    function = built[name]
    function.restype = ctypes.c_char_p  # null, or the reason why it failed
    return function
