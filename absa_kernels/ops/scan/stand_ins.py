"""What a cell is given while it is traced and checked, so that it leaves no mark on the program."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.backends.internals import tree_map
from absa_kernels.ops.scan.rules import DRAWS, RANDOM


def invented(like: Tensor, shape: Sequence[int]) -> Tensor:
    """Values for a tensor that has none. Floats are small and positive, and ids are zero."""
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), device="cpu")
    values = (values + 0.5) / max([1, *shape[-1:]]) if like.is_floating_point() else values
    return (values > 0.5 if like.dtype == torch.bool else values).to(like.device, like.dtype)


@contextlib.contextmanager
def unfused(mode: Any) -> Iterator[None]:
    """Inside, this package's own layers run their definitions, where the `mode` sees them."""
    with mode or contextlib.nullcontext(), backends.routed_as("torch", 0):
        yield


class StandIns(TorchFunctionMode):
    """Puts an alias in the place of each tensor that has a gradient, so that no hook of it runs.

    One that only stands for a tensor, as in `torch.export`, gets `invented` values.
    """

    def __init__(self, fixed: bool) -> None:
        self.aliases: dict[Tensor, Tensor] = {}
        self.originals: dict[Tensor, Tensor] = {}
        self.fixed = fixed  # whether all are added first, or else as they are met

    def add(self, tensor: Tensor, requires_grad: bool) -> Tensor:
        if tensor not in self.aliases:
            with internals.without_dispatch_modes():
                if isinstance(tensor, internals.PLACEHOLDERS):
                    alias = invented(tensor, tensor.shape)
                else:
                    alias = tensor.clone() if tensor.is_inference() else tensor.detach()
            self.aliases[tensor] = alias.requires_grad_(requires_grad)
            self.originals[alias] = tensor
        return self.aliases[tensor]

    def _replaced(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if not self.fixed and (value.requires_grad or isinstance(value, internals.PLACEHOLDERS)):
            return self.add(value, False)
        return self.aliases.get(value, value)

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        arguments, named = tree_map(self._replaced, (arguments, named or {}), is_leaf=_is_size)
        return function(*arguments, **named)


def _is_size(value: Any) -> bool:
    """It must not turn into a tuple, which `Tensor.new` would take for values."""
    return isinstance(value, torch.Size)


class Drawn(internals.DispatchMode):
    """Gives a loop the random numbers that a plan takes."""

    def __init__(self, noise: Sequence[Tensor], batch: int) -> None:
        super().__init__()
        self.draws = itertools.chain(*zip(*[each.split(batch) for each in noise], strict=True))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), named: Any = None) -> Any:
        name, named = op.overloadpacket.__name__, named or {}
        if name in DRAWS:
            noise = next(self.draws).reshape(getattr(args[0], "shape", args[0]))
            dtype = named.get("dtype") or getattr(args[0], "dtype", noise.dtype)  # under autocast
            return noise.to(dtype, copy=True)
        if name not in RANDOM:
            return op(*args, **named)
        with self:
            found = RANDOM[name](*args, **named)
        return args[0].copy_(found) if internals.mutates(op) else found
