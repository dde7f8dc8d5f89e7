"""The `native` back end's runtime: one library from csrc/cpu for each instruction set.

The widest that the processor runs is used, unless ABSA_KERNELS_ISA names another.
"""

import contextlib
import ctypes
import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar, get_type_hints

import torch

from absa_kernels.backends import arguments, calls, library, variable
from absa_kernels.backends.status import Status

Signature = TypeVar("Signature", bound=Callable[..., None])

PRECISIONS = torch.float32, torch.bfloat16, torch.int8, torch.int16  # as in csrc/cpu/matrix.h

# By what was built, since Windows on Arm calls itself ARM64 even to a Python for x86-64.
_PORTABLE = "neon" if any(library.FOLDER.glob("cpu_neon.*")) else "baseline"
_OPTIONAL = ("avx2", "avx512")  # narrowest first

_chosen = variable("ABSA_KERNELS_ISA")
_load = functools.cache(lambda isa: library.load(f"cpu_{isa}"))


def status() -> Status:
    return _load(_PORTABLE)[1]


def unsupported_reason(device: torch.device) -> str | None:
    if device.type == "cpu":
        return None
    return f"it runs on the CPU, and the tensors are on {device}"


@functools.cache
def instruction_sets() -> tuple[str, ...]:
    """Those that are built and that this processor runs, narrowest first."""
    portable = _load(_PORTABLE)[0]
    if portable is None:
        return ()
    if not portable.absa_has_threads():
        _warn("this PyTorch has no OpenMP runtime to share, so the CPU kernels use one thread")
    if reason := calls.missing():
        _warn(f"small calls are slower without the compiled call path: {reason}")
    usable = [_PORTABLE]
    for name in _OPTIONAL:
        if getattr(portable, f"absa_runs_{name}", bool)():
            if reason := _load(name)[1].reason:
                _warn(f"the {name} kernels are missing: {reason}")
            else:
                usable.append(name)
    return tuple(usable)


def isa() -> str | None:
    usable, chosen = instruction_sets(), _chosen()
    if not usable:
        return None
    if chosen and chosen not in usable:
        raise ValueError(
            f"ABSA_KERNELS_ISA is {chosen!r}, but this machine has {', '.join(usable)}"
        )
    return chosen or usable[-1]


def has(feature: str) -> bool:
    """Asks the function `absa_has_FEATURE` of csrc/cpu/features.cpp, if this platform has it."""
    return bool(getattr(_load(_PORTABLE)[0], f"absa_has_{feature}", bool)())


def kernel(struct: str, **options: Any) -> Callable[[Signature], Signature]:
    """Turns a function without a body into a call of the C++ kernel that has the same name.

    The function's parameters fill `struct` by the rules and `options` of `arguments.packer`, and
    the field `threads` gets PyTorch's thread count. A mismatch raises when the module is imported.
    """

    def bind(signature: Any) -> Any:
        name, parameters = signature.__name__, get_type_hints(signature) | {"threads": int}
        del parameters["return"]
        loaded = _load(_PORTABLE)[0]
        if loaded is None:  # so this back end is never chosen
            return signature
        pack = arguments.packer(loaded, struct, parameters, **options)
        threads = torch.get_num_threads

        def call(*given: Any) -> None:
            packed = pack(*given, threads())
            if (instead := _diversion.launch) is None:
                return run(name, packed)
            return instead(name, packed, arguments.pointers(loaded, struct, packed))

        return call

    return bind


class _Diversion(threading.local):
    launch: Callable[[str, bytes, dict[int, int]], None] | None = None


_diversion = _Diversion()


@contextlib.contextmanager
def diverted(launch: Callable[[str, bytes, dict[int, int]], None]) -> Iterator[None]:
    """This thread runs no kernel. `launch` gets its name, its struct and `arguments.pointers`."""
    _diversion.launch = launch
    try:
        yield
    finally:
        _diversion.launch = None


@functools.cache
def packer(struct: str, unused: str, **parameters: Any) -> Callable[..., bytes]:
    """For a struct that kernels take an array of."""
    return arguments.packer(_load(_PORTABLE)[0], struct, parameters, unused)  # type: ignore[arg-type]


def array(structs: Iterable[bytes]) -> torch.Tensor:
    """What a `packer` gave, end to end in memory that a kernel can be pointed to."""
    return torch.frombuffer(bytearray().join(structs), dtype=torch.int64)


class Stale(RuntimeError):
    """A kernel did nothing, since its packed weights are not those of their tensors."""


def run(kernel: str, packed: bytes) -> None:
    if result := _function(kernel, _chosen())(packed):
        raise failure(kernel, result)


def entry(kernel: str) -> tuple[int | None, Callable[[int], NoReturn]]:
    """For compiled code: the kernel's address, and a function that raises its `failure`."""

    def fail(result: int) -> NoReturn:
        raise failure(kernel, result)

    return ctypes.cast(_function(kernel, _chosen()), ctypes.c_void_p).value, fail


def failure(kernel: str, result: int) -> Exception:
    """For a `Result` of csrc/cpu/memory.h."""
    return (
        Stale() if result == 2 else MemoryError(f"{kernel} could not allocate its scratch memory")
    )


@functools.cache
def _function(kernel: str, chosen: str | None) -> Any:
    """`isa` reads `chosen` again. It is an argument so that the cache depends on it."""
    return getattr(_load(isa())[0], kernel)


def _warn(message: str) -> None:
    warnings.warn(f"absa_kernels: {message}", RuntimeWarning, stacklevel=2)
