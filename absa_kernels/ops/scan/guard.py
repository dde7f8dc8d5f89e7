"""Tests, in each call, that the Python state which a step reads is as its trace found it."""

import enum
import itertools
import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

SCALARS = (type(None), numbers.Number, str, bytes, torch.dtype, torch.device, enum.Enum)


class Guard:
    """Tests that the state is as a trace found it. It keeps no tensor alive."""

    def __init__(self, views: Sequence[Collection[Any]]) -> None:
        self.views, self.sizes = views, [*map(len, views)]
        values = [*itertools.chain(*views)]
        self.is_tensor = [isinstance(value, Tensor) for value in values]
        self.is_other = [not each for each in self.is_tensor]
        self.others = [*itertools.compress(values, self.is_other)]
        self.kinds = kinds([*itertools.compress(values, self.is_tensor)])

    def tensors(self) -> list[Tensor] | None:
        """Those that are now where the trace found tensors, or None if it no longer holds."""
        if [*map(len, self.views)] != self.sizes:
            return None
        values = [*itertools.chain(*self.views)]
        if not are_same([*itertools.compress(values, self.is_other)], self.others):
            return None
        tensors = [*itertools.compress(values, self.is_tensor)]
        return tensors if kinds(tensors) == self.kinds else None


def are_same(values: Sequence[Any], first: Sequence[Any]) -> bool:
    return len(values) == len(first) and (
        all(map(operator.is_, values, first)) or all(map(_is_same, values, first))
    )


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, SCALARS) and a == b)


def kinds(tensors: Sequence[Any]) -> list[Any]:
    """All that a trace depends on, which includes whether two are the same tensor."""
    first: dict[int, int] = {}
    return [
        isinstance(t, Tensor)
        and t.layout == torch.strided
        and (first.setdefault(id(t), i), t.shape, t.stride(), t.dtype, t.device, _attributes(t))
        for i, t in enumerate(tensors)
    ]


def _attributes(tensor: Tensor) -> int:
    """Only those of the traced tensor are watched, so no other with any may take its place."""
    return id(own) if (own := vars(tensor)) else 0
