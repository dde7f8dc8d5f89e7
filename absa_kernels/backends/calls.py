"""Opens the library from csrc/calls, with which core/replay.py repeats a call without Python.

It links neither Python nor PyTorch. It is given the addresses of Python's stable ABI, and reads
tensors through DLPack. Where it cannot be opened, every call takes the route of a first one.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals, library


class Functions(NamedTuple):
    # (functions, *values): bytes that stand for the values and for what the functions now return.
    # A tensor counts by its shape, strides, dtype and `requires_grad`. It is None unless each value
    # is a plain CPU tensor, None, a number, a string, or a tuple of these.
    describe: Callable[..., bytes | None]
    # (holders, tensors, counted), all tuples: bytes that stand for the objects in each list or dict
    # of the holders, the address of each tensor, and the number of writes to each counted one. It
    # is None if one of those cannot be read, or if there are hundreds.
    stamp: Callable[..., bytes | None]
    # (kernel, fail, struct, offset, tensor, offset, tensor, ...): calls the kernel at that address,
    # without the GIL, on a copy of the struct that points to the tensors. `fail` gets a bad result.
    launch: Callable[..., None]
    # (steps, results, inputs): calls each `(function, operands)` of the steps, and returns what the
    # operands in `results` stand for. Operand i is input i, ~i is step i's result, and (c,) is c.
    play: Callable[..., tuple[Any, ...]]


@functools.cache
def functions() -> Functions | None:
    return _open()[0]


def missing() -> str | None:
    """Why there are no `functions`."""
    return _open()[1]


@functools.cache
def _open() -> tuple[Functions | None, str | None]:
    loaded, status = library.load("calls", ctypes.PyDLL)
    if loaded is None:
        return None, status.reason
    exchange = getattr(Tensor, "__dlpack_c_exchange_api__", None)
    names = map(sys.intern, ("requires_grad", internals.VERSION))
    given = exchange, Tensor, torch.nn.Parameter, Tensor.is_neg, *names
    loaded.absa_calls_open.restype = ctypes.c_bool
    loaded.absa_calls_function.restype = ctypes.py_object
    if not loaded.absa_calls_open(_find, *map(ctypes.py_object, given)):
        return None, "it needs CPython, and a PyTorch with version 1 of DLPack's C exchange API"
    return Functions(*[loaded.absa_calls_function(n.encode()) for n in Functions._fields]), None


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
def _find(name: bytes) -> int | None:
    return ctypes.cast(getattr(ctypes.pythonapi, name.decode(), 0), ctypes.c_void_p).value
