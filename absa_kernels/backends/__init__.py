"""The back ends: which there are, whether each can run here, and which one the user has forced.

A fused back end is a line in `FUSED`. It serves every op whose folder has a module of its name.
"""

import contextlib
import functools
import importlib
import os
import platform
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import torch

from absa_kernels.__about__ import __version__
from absa_kernels.backends import checkpoints, internals
from absa_kernels.backends.status import Status


class Backend(NamedTuple):
    module: (
        str  # has `status()`, and `unsupported_reason(device)`, which says why it cannot run there
    )
    devices: tuple[str, ...]  # the types of device on which `auto` considers it
    substitute: str | None = None  # runs the ops that it lacks, when it is forced


_NVIDIA = () if torch.version.hip else ("cuda",)  # ROCm calls its devices "cuda" too

# Where several can serve a call, `auto` takes the last.
FUSED = {
    "native": Backend("absa_kernels.backends.native", ("cpu",)),
    "triton": Backend("absa_kernels.backends.triton", ("cuda",)),
    "cuda": Backend("absa_kernels.backends.cuda", _NVIDIA, substitute="triton"),
}


class _Choice(threading.local):
    """Per thread, and not a ContextVar, which `torch.compile` cannot read."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.records: tuple[set[str], ...] = ()
        self.unheeded = 0  # of the open dispatch modes; below zero, closed ones count


_choice = _Choice()

# Each reads something that the route of a call on the CPU may depend on, apart from its arguments.
modes: tuple[Callable[[], object], ...] = (
    functools.partial(getattr, _choice, "name"),
    functools.partial(getattr, _choice, "unheeded"),
    *internals.MODES,
)


def variable(name: str) -> Callable[[], str | None]:
    """A quick reader of an environment variable, which becomes one of the `modes`.

    `os.environ.get` is slow if it is unset.
    """
    global modes
    environ: Any = os.environ
    if not hasattr(environ, "_data"):
        modes += (read := functools.partial(environ.get, name),)
        return read
    key, data = environ.encodekey(name), environ._data
    modes += (functools.partial(data.get, key),)
    return lambda: environ.get(name) if key in data else None


default = variable("ABSA_KERNELS_BACKEND")


@contextlib.contextmanager
def use_backend(name: str | None) -> Iterator[set[str]]:
    """Forces a back end on this thread's calls, and on their backward passes.

    Args:
        name: "auto", "native", "triton", "cuda" or "torch". None keeps the current choice.

    Yields:
        A set that collects the names of the back ends that ran inside the block.

    Raises:
        ValueError: the name is unknown.
        RuntimeError: from a call inside the block, if the forced back end cannot serve it.

    Example:
        >>> with use_backend("torch") as ran:
        ...     output, state = LSTM(4, 3)(torch.ones(5, 4))
        >>> ran
        {'torch'}
    """
    if name is not None:
        check_name("back end", name)
    if not torch.compiler.is_compiling():
        checkpoints.follow(_current_routes)
    ran: set[str] = set()
    before = _choice.name, _choice.records
    _choice.name, _choice.records = name or _choice.name, (*_choice.records, ran)
    try:
        yield ran
    finally:
        _choice.name, _choice.records = before


def watchers() -> int:
    """The number of dispatch modes that calls are routed for. Each route starts by asking this."""
    checkpoints.follow(_current_routes)
    return internals.dispatch_modes() - _choice.unheeded


def note_change(layer: Any, former: checkpoints.Former) -> None:
    """Call it before a layer changes its routes, since a checkpoint may have to run it again."""
    checkpoints.follow(_current_routes)
    checkpoints.note_change(layer, former)


def _current_routes() -> checkpoints.Routes:
    return functools.partial(routed_as, forced(), internals.dispatch_modes() - _choice.unheeded)


@contextlib.contextmanager
def routed_as(name: str | None, count: int) -> Iterator[None]:
    """Inside, `forced` and `watchers` start from these."""
    before = _choice.name, _choice.unheeded
    _choice.name, _choice.unheeded = name, internals.dispatch_modes() - count
    try:
        yield
    finally:
        _choice.name, _choice.unheeded = before


def info() -> dict[str, Any]:
    """Reports what this installation can run, as `python -m absa_kernels info --json` does.

    Returns:
        A dict of `versions`, `isa` (the CPU instruction set in use) and `backends`. For each back
        end it says whether that is `built` and `available`, and if not, the `reason`.

    Raises:
        ValueError: `ABSA_KERNELS_ISA` names an instruction set that this machine lacks.

    Example:
        >>> info()["backends"]["torch"]
        {'built': True, 'available': True, 'reason': None}
    """
    from importlib import metadata  # slow to import

    versions: dict[str, str | None] = {
        "absa_kernels": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "triton": None,
    }
    with contextlib.suppress(metadata.PackageNotFoundError):
        versions["triton"] = metadata.version("triton")
    statuses = {name: runtime(name).status() for name in FUSED} | {"torch": Status(True, True)}
    return {
        "versions": versions,
        "isa": runtime("native").isa(),
        "backends": {name: status._asdict() for name, status in statuses.items()},
    }


@functools.cache
def runtime(name: str) -> ModuleType:
    return importlib.import_module(FUSED[name].module)


def preferred(device_type: str) -> list[str]:
    """The fused back ends that `auto` considers on that type of device, best first."""
    return [name for name in reversed(FUSED) if device_type in FUSED[name].devices]


def unavailable(name: str, device: torch.device) -> str | None:
    """Why a back end can run nothing on `device`."""
    if name == "torch":
        return None
    return runtime(name).status().reason or runtime(name).unsupported_reason(device)


def forced() -> str | None:
    """The name given to the innermost open `use_backend` block."""
    return _choice.name


def allows_native() -> bool:
    """Whether no other back end is forced, so that packed weights may run."""
    return (_choice.name or default()) in (None, "", "auto", "native")


def record(name: str) -> None:
    """Tells the open `use_backend` blocks that a back end ran."""
    for ran in _choice.records:
        ran.add(name)


def check_name(what: str, name: str) -> None:
    if name not in (names := ("auto", *FUSED, "torch")):
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(names)}")
