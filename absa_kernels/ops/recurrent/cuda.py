"""The recurrence as one persistent CUDA kernel per pass. The structures mirror csrc/cuda."""

import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from absa_kernels.backends import cuda
from absa_kernels.backends.library import SPANS, addresses, extents, structure
from absa_kernels.core.plan import empty
from absa_kernels.ops.recurrent import layer
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs

_DTYPES = torch.float32, torch.float16, torch.bfloat16

# What `outpaced` takes the `triton` back end to cost. docs/cuda.md has the arithmetic.
_TRITON_WIDEST_RESIDENT = 64  # up to here its weights stay in registers, which beat shared memory
_TRITON_LAUNCH_CLOCKS = 19_000  # 11 µs, for each step of a wider layer
_TRITON_MULTIPLIES = {4: 64, 2: 256}  # per clock and multiprocessor, by bytes per element
_MARGIN = (
    1.5  # a plan's estimate has every sentence running, and only ours gets cheaper as they end
)


_forward = structure(f"{SPANS} *{' *'.join(Forward._fields[1:])}")
_backward = structure(f"{SPANS} *{' *'.join(Backward._fields[1:])}")


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Problem(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_int64, "sentences"),
        *_fields(ctypes.c_int32, "hidden directions backward dtype"),
    )


class _CPlan(ctypes.Structure):
    """`Plan` in plan.h, for one pass."""

    _fields_ = (
        ("problem", _Problem),
        *_fields(ctypes.c_int64, "clocks groups"),
        *_fields(ctypes.c_int32, "multiprocessors teams slices threads units group tile chunks"),
        *_fields(ctypes.c_int32, "parts state plane pitch staged partials shared_bytes"),
        *_fields(ctypes.c_int32, "flags team_workspace"),
    )


class Plan(layer.Plan):
    def __init__(self, x: Inputs) -> None:
        super().__init__(x)
        self.passes = _plans(x)

    def recur(self, x: Forward) -> None:
        _launch(_forward, x, self.passes[0])

    def recur_backward(self, x: Backward) -> None:
        _launch(_backward, x, self.passes[1])


def refusal(x: Inputs) -> str | None:
    try:
        plans = _plans(x)
    except cuda.CudaError as error:
        _warn_once(f"absa_kernels cannot use its 'cuda' back end: {error}")
        return str(error)
    if all(plan.teams for plan in plans):
        return None
    return f"the weights of {x.hidden()} hidden units do not fit the GPU's shared memory"


def outpaced(x: Inputs) -> bool:
    """Whether `triton` should be faster: for narrow layers, and for batches that hide a launch."""
    if x.hidden() <= _TRITON_WIDEST_RESIDENT:
        return True
    plans, multiplies = _plans(x), x.directions() * x.tokens().sentences * x.weight_hh.numel()
    per_clock = plans[0].multiprocessors * _TRITON_MULTIPLIES[x.weight_hh.element_size()]
    theirs = max(_TRITON_LAUNCH_CLOCKS, multiplies / per_clock)
    return (plans[0].clocks + plans[1].clocks) / 2 > _MARGIN * theirs


def _launch(pack: Callable[..., bytes], x: Forward | Backward, plan: _CPlan) -> None:
    device = x.weight_hh.get_device()
    # The allocator hands it on only to later work on this stream, so it can be dropped at once.
    workspace = empty((plan.teams, plan.team_workspace, 4), x.weight_hh, torch.float32)
    lengths, scratch, *pointers = addresses(x.tokens.lengths, workspace, *x[1:])
    arguments = pack(lengths, *extents(x.tokens), *pointers), ctypes.byref(plan)
    cuda.call("absa_lstm_launch", device, *arguments, ctypes.c_void_p(scratch), cuda.stream(device))


def _plans(x: Inputs) -> tuple[_CPlan, ...]:
    """For forward and for backward."""
    sizes = x.tokens().sentences, x.hidden(), x.directions()
    return _make_plans(x.input.get_device(), *sizes, x.input.dtype)


@functools.lru_cache(maxsize=1024)
def _make_plans(
    device: int, sentences: int, hidden: int, directions: int, dtype: torch.dtype
) -> tuple[_CPlan, ...]:
    plans = _CPlan(), _CPlan()
    for backward, plan in enumerate(plans):
        problem = _Problem(sentences, hidden, directions, backward, _DTYPES.index(dtype))
        cuda.call("absa_lstm_plan", device, ctypes.byref(problem), ctypes.byref(plan))
    return plans


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
