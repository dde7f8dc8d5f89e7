"""The recurrence as one persistent CUDA kernel per pass."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from absa_kernels.backends import arguments, cuda
from absa_kernels.core.plan import empty
from absa_kernels.ops.recurrent import layer
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs

_DTYPES = torch.float32, torch.float16, torch.bfloat16

# What `Plan.faster` takes the `triton` back end to cost. docs/cuda.md has the arithmetic.
_TRITON_WIDEST_RESIDENT = 64  # up to here its weights stay in registers, which beat shared memory
_TRITON_LAUNCH_CLOCKS = 19_000  # 11 µs, for each step of a wider layer
_TRITON_MULTIPLIES = {4: 64, 2: 256}  # per clock and multiprocessor, by bytes per element
# A plan's estimate has every sentence running, and only these kernels get cheaper as they end.
_MARGIN = 1.5


class Problem(NamedTuple):
    sentences: int
    hidden: int
    directions: int
    backward: bool
    dtype: int  # its index in _DTYPES


class Plan(layer.Plan):
    def __init__(self, x: Inputs) -> None:
        super().__init__(x)
        self.passes = _plans(x)
        self.pack, self.pack_backward = (_packer(cuda.loaded(), s) for s in (Forward, Backward))

    @classmethod
    def refusal(cls, x: Inputs) -> str | None:
        if reason := super().refusal(x):
            return reason
        if all(plan.teams for plan in _plans(x)):
            return None
        return f"the weights of {x.hidden()} hidden units do not fit the GPU's shared memory"

    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        """`triton` should win for narrow layers, and for batches that hide a launch."""
        if x.hidden() <= _TRITON_WIDEST_RESIDENT:
            return "triton"
        plans, multiplies = _plans(x), x.directions() * x.tokens().sentences * x.weight_hh.numel()
        per_clock = plans[0].multiprocessors * _TRITON_MULTIPLIES[x.weight_hh.element_size()]
        theirs = max(_TRITON_LAUNCH_CLOCKS, multiplies / per_clock)
        return "triton" if (plans[0].clocks + plans[1].clocks) / 2 > _MARGIN * theirs else None

    def recur(self, x: Forward) -> None:
        _launch(self.pack(x), x.weight_hh, self.passes[0])

    def recur_backward(self, x: Backward) -> None:
        _launch(self.pack_backward(x), x.weight_hh, self.passes[1])


def _launch(packed: bytes, like: torch.Tensor, plan: Any) -> None:
    device = like.get_device()
    # The allocator hands it on only to later work on this stream, so it can be dropped at once.
    workspace = empty((plan.teams, plan.team_workspace, 4), like, torch.float32)
    scratch = ctypes.c_void_p(workspace.data_ptr())
    cuda.call("absa_lstm_launch", device, packed, ctypes.byref(plan), scratch, cuda.stream(device))


def _plans(x: Inputs) -> tuple[Any, ...]:
    """`Plan` in csrc/cuda/plan.h, for forward and for backward."""
    sizes = x.tokens().sentences, x.hidden(), x.directions()
    return _make_plans(x.input.get_device(), *sizes, x.input.dtype)


@functools.lru_cache(maxsize=1024)
def _make_plans(
    device: int, sentences: int, hidden: int, directions: int, dtype: torch.dtype
) -> tuple[Any, ...]:
    pack, struct = _packer(cuda.loaded(), Problem), arguments.declared(cuda.loaded(), "Plan")
    plans = struct(), struct()
    for backward, plan in zip((False, True), plans, strict=True):
        problem = Problem(sentences, hidden, directions, backward, _DTYPES.index(dtype))
        cuda.call("absa_lstm_plan", device, pack(problem), ctypes.byref(plan))
    return plans


@functools.cache
def _packer(library: ctypes.CDLL, struct: type) -> Callable[..., bytes]:
    """Packs a NamedTuple into the struct that has its name."""
    return arguments.packer(library, struct.__name__, {"x": struct}, renamed={"pass": "backward"})
