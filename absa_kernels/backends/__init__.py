"""Chooses the back end of each call.

A fused back end is a module here, with `status()` and `refusal(device)`, and a module of the same
name in the folder of each op that it implements, with a `Plan` and, if it cannot serve every
size, `refusal(x)`. With `outpaced(x)` it can ask `auto` to try the next one first.
"""

import contextlib
import functools
import importlib
import platform
import threading
import warnings
from collections.abc import Hashable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad

from absa_kernels.backends.environment import variable
from absa_kernels.backends.status import Status
from absa_kernels.backends.triton import tf32_allowed
from absa_kernels.core import probe

if TYPE_CHECKING:
    from absa_kernels.core.op import Op

_FUSED = ("native", "triton", "cuda")
_NAMES = ("auto", *_FUSED, "torch")
_PREFERRED = {"cpu": ("native",), "cuda": ("cuda", "triton")}  # by device type, best first
if torch.version.hip:  # ROCm calls its devices "cuda" too
    _PREFERRED["cuda"] = ("triton",)
_PROBED = ("cuda",)  # the device types whose kernels `auto` tries on a sample first


class _Choice(threading.local):
    """Per thread, and not a ContextVar, which `torch.compile` cannot read."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.records: tuple[set[str], ...] = ()


_choice = _Choice()
_default = variable("ABSA_KERNELS_BACKEND")


@contextlib.contextmanager
def use_backend(name: str | None) -> Iterator[set[str]]:
    """Forces a back end on this thread's calls, and on their backward passes.

    `name` is "auto", "native", "triton", "cuda" or "torch"; None keeps the current choice. A forced
    back end that cannot serve a call raises. Yields a set that collects the back ends that ran.
    """
    if name is not None:
        _check_name("back end", name)
    ran: set[str] = set()
    before = _choice.name, _choice.records
    _choice.name, _choice.records = name or _choice.name, (*_choice.records, ran)
    try:
        yield ran
    finally:
        _choice.name, _choice.records = before


def info() -> dict[str, Any]:
    """Versions, the CPU instruction set in use, and the state of each back end."""
    from importlib import metadata  # slow to import

    from absa_kernels import __version__

    versions: dict[str, str | None] = {
        "absa_kernels": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "triton": None,
    }
    with contextlib.suppress(metadata.PackageNotFoundError):
        versions["triton"] = metadata.version("triton")
    statuses = {name: _runtime(name).status() for name in _FUSED} | {"torch": Status(True, True)}
    return {
        "versions": versions,
        "isa": _runtime("native").isa(),
        "backends": {name: status._asdict() for name, status in statuses.items()},
    }


def unavailable(name: str, device: torch.device) -> str | None:
    """Why a back end can run nothing on `device`."""
    if name == "torch":
        return None
    return _runtime(name).status().reason or _runtime(name).refusal(device)


def forced() -> str | None:
    return _choice.name


def transforming() -> bool:
    """Whether a `torch.func` transform or forward-mode differentiation is under way."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def setting(name: str | None) -> Hashable:
    """All but the call itself that `select` and a plan depend on, given the forced `name`."""
    return name or _default(), transforming(), tf32_allowed()


def is_final(device: torch.device) -> bool:
    """Whether what `select` answers now will also hold later."""
    return not probe.capturing(device)


def record(name: str) -> None:
    """Tells the open `use_backend` blocks that a back end ran."""
    for ran in _choice.records:
        ran.add(name)


def select(op: "Op[Any]", x: Any, name: str | None, binding: bool = False) -> str:
    """The back end for `op(x)`, given the forced `name` if there is one.

    The choice is `binding` if backward will ask again, and has to get the same answer.
    """
    if name is None:
        name = _default() or "auto"
        _check_name("ABSA_KERNELS_BACKEND", name)
    if name == "auto":
        name = _select_automatically(op, x, binding)
    elif name != "torch":
        if name == "cuda" and name not in op.backends:
            name = "triton"
        reason = _runtime(name).status().reason or _refusal(op, x) or _own_refusal(name, op, x)
        if reason:
            raise RuntimeError(f"the {name!r} back end cannot run this {op.name} call: {reason}")
    return name


def _select_automatically(op: "Op[Any]", x: Any, binding: bool) -> str:
    if _refusal(op, x):
        return "torch"
    device = x[0].device
    for name in _candidates(op, x, device.type):
        if device.type not in _PROBED or not (reason := probe.objection(op, name, x, binding)):
            return name
        _warn_once(f"absa_kernels is not using {name!r} for {op.name} on {device}: {reason}")
    return "torch"


def _candidates(op: "Op[Any]", x: Any, kind: str) -> Iterator[str]:
    """The fused back ends that can serve the call, fastest first."""
    slower = []
    for name in _PREFERRED.get(kind, ()):
        if name not in op.backends:
            continue
        if reason := _runtime(name).status().reason:
            _warn_once(f"absa_kernels is using a slower back end than {name!r}: {reason}")
        elif not _own_refusal(name, op, x):
            outpaced = vars(op.kernels(name)).get("outpaced")
            if outpaced and outpaced(x):
                slower.append(name)
            else:
                yield name
    yield from slower


def _refusal(op: "Op[Any]", x: Any) -> str | None:
    """Why no fused back end can serve the call."""
    if x[0].dtype == torch.float64:
        return "float64 runs only on 'torch'"
    if transforming():
        return "torch.func transforms and forward-mode differentiation run only on 'torch'"
    return op.refusal(x)


def _own_refusal(name: str, op: "Op[Any]", x: Any) -> str | None:
    if reason := _runtime(name).refusal(x[0].device):
        return reason
    refusal = vars(op.kernels(name)).get("refusal")
    return refusal(x) if refusal else None


def _check_name(what: str, name: str) -> None:
    if name not in _NAMES:
        raise ValueError(f"unknown {what} {name!r}: choose from {', '.join(_NAMES)}")


@functools.cache
def _runtime(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
