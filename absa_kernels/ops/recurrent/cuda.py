"""The recurrence as one persistent CUDA kernel per pass."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch

from absa_kernels.backends import arguments, cuda
from absa_kernels.core.plan import empty
from absa_kernels.ops.recurrent import layer
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs

_DTYPES = torch.float32, torch.float16, torch.bfloat16

_TRITON_WIDEST_RESIDENT = 64  # up to here its weights stay in registers, which beat shared memory
_SAMPLE_SIZES = 20, 40, 3, 80, 160, 320  # the probe takes the first that is launched like the call
_LARGEST_SAMPLE = 512
_NOT_FOR_AN_LSTM = "resets bias_hh bias_hh_reverse d_recurrent"


class Problem(NamedTuple):
    sentences: int
    hidden: int
    directions: int
    backward: bool
    dtype: int  # its index in _DTYPES


class Plan(layer.Plan):
    lacks: ClassVar = {"weight_hr": "proj_size", "resets": "resets"}

    def __init__(self, x: Inputs) -> None:
        super().__init__(x)
        self.passes = _plans(x)
        self.pack, self.pack_backward = (_packer(cuda.loaded(), s) for s in (Forward, Backward))

    @classmethod
    def unsupported_reason(cls, x: Inputs) -> str | None:
        if reason := super().unsupported_reason(x):
            return reason
        if all(plan.teams for plan in _plans(x)):
            return None
        return f"the weights of {x.hidden()} hidden units do not fit the GPU's shared memory"

    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        narrow = x.hidden() <= _TRITON_WIDEST_RESIDENT
        return super().faster(x, training) or ("triton" if narrow else None)

    @classmethod
    def sample_size(cls, x: Inputs) -> int:
        """A batch that crosses the same barriers as the call, and reuses the same buffers."""
        wanted = _schedule(_plans(x))
        alike = (size for size in _SAMPLE_SIZES if _schedule(_plans(x, size)) == wanted)
        return next(alike, min(x.tokens().sentences, _LARGEST_SAMPLE))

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


def _schedule(plans: tuple[Any, ...]) -> list[tuple[bool, bool, bool]]:
    """For each pass, whether a team has several blocks, takes several groups, and several tiles."""
    return [
        (p.slices > 1, p.problem.directions * p.groups > p.teams, p.group > p.tile) for p in plans
    ]


def _plans(x: Inputs, sentences: int | None = None) -> tuple[Any, ...]:
    """`Plan` in csrc/cuda/plan.h, for forward and for backward."""
    sizes = sentences or x.tokens().sentences, x.hidden(), x.directions()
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
    renamed = {"pass": "backward"}
    return arguments.packer(library, struct.__name__, {"x": struct}, _NOT_FOR_AN_LSTM, renamed)
