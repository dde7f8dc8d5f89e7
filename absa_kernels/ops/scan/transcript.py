"""Shows that a cell does the same for a batch of any size as it did when it was traced.

Python may branch on that size, and values need not show it: the other branch may differ only past a
bound, or once a gate has left zero. So the calls that a step makes are compared instead.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from absa_kernels.ops.scan.refusal import Unfusable, name_of

Entry = list[Any]  # a flat list of what went into a call, or of what came out

DEPENDS = "what it does depends on the size of the batch"
_HALVES = torch.bfloat16, torch.float16
_QUESTIONS = {"shape", "size", "__len__", "numel", "dim", "ndim", "dtype", "device", "stride"}


class PerSequence(NamedTuple):
    """A number that is this many times the size of the batch."""

    factor: int


class Transcript(TorchFunctionMode):
    """Notes a step's calls. Given those that it `expects`, it refuses any other for the `reason`.

    A tensor goes by its place in `known()`, or by the order in which it was made.
    """

    def __init__(
        self, known: Any, batch: int, expects: Sequence[Entry] | None = None, reason: str = ""
    ) -> None:
        self.known, self.batch, self.expects, self.reason = known, batch, expects, reason
        self.entries: list[Entry] = []
        self.made: dict[Tensor, int] = {}

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        if (name := name_of(function)) in _QUESTIONS:
            return function(*arguments, **named or {})
        self.note(name, torch.is_grad_enabled(), arguments, named or {})
        result = function(*arguments, **named or {})
        tensors = [x for x in _flat(result) if isinstance(x, Tensor)]
        for each in tensors:
            self.made.setdefault(each, len(self.made))
        self.note([each.shape for each in tensors])
        return result

    def note(self, *values: Any) -> None:
        entry = [self._name(x) if isinstance(x, Tensor) else x for x in _flat(values)]
        self.entries.append(entry)
        if self.expects is not None:
            expected = self.expects[len(self.entries) - 1 : len(self.entries)]
            if [[self._sized(x) for x in each] for each in expected] != [entry]:
                raise Unfusable(self.reason)

    def _name(self, tensor: Tensor) -> str:
        if tensor in self.made:
            return f"made {self.made[tensor]}"
        return f"known {next((i for i, t in enumerate(self.known()) if t is tensor), None)}"

    def _sized(self, value: Any) -> Any:
        return value.factor * self.batch if isinstance(value, PerSequence) else value


def generalised(first: Transcript, second: Transcript) -> list[Entry]:
    """The entries for a batch of any size."""
    if [*map(len, first.entries)] != [*map(len, second.entries)]:
        raise Unfusable(DEPENDS)

    def either(a: Any, b: Any) -> Any:
        if a is b or a == b:
            return a
        if type(a) is int and a % first.batch == 0 and a // first.batch * second.batch == b:
            return PerSequence(a // first.batch)
        raise Unfusable(DEPENDS)

    return [[*map(either, *pair)] for pair in zip(first.entries, second.entries, strict=True)]


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [*value.items()]
    elif (
        isinstance(value, torch.dtype) and value in _HALVES and torch.is_autocast_enabled("cpu")
    ):  # which was traced in float32
        value = torch.float32
    elif isinstance(value, slice):
        value = ["slice", value.start, value.stop, value.step]
    elif hasattr(type(value), "__array_interface__"):
        value = value.tolist()
    if isinstance(value, tuple | list):
        yield f"{len(value)} items"
        for each in value:
            yield from _flat(each)
    else:
        yield value if isinstance(value, Tensor) or value == value else "NaN"
