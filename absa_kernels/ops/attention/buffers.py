"""The memory that the kernels of attention fill entirely, and that which they read in place.

They read queries, keys and values where those lie, so that views need no copy.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import accumulator
from absa_kernels.ops.attention.inputs import Inputs


class Strides(NamedTuple):
    """In elements, along the first three dimensions of `[sentences, heads, rows, width]`."""

    batch: int
    head: int
    row: int


class Operands(NamedTuple):
    query_strides: Strides
    key_strides: Strides
    value_strides: Strides  # those of the keys, if they are the values


class Buffers:
    def __init__(self, x: Inputs) -> None:
        self.sentences, self.width = x.sentences(), x.key.shape[-1]
        self.value_width = self.width if x.value is None else x.value.shape[-1]
        self.half = x.key.dtype.itemsize == 2
        self._context, self._weights = (*x.query_shape(), self.value_width), x.weights_shape()
        self._penalty = accumulator(x.key.dtype) if x.kind else None
        self.contiguous = Operands(*[_if_contiguous(t, x.heads()) for t in _operands(x)])

    def read(self, x: Inputs) -> tuple[Inputs, Operands]:
        """The inputs and their strides. An operand is copied only if a row's elements lie apart."""
        if all_contiguous(x):
            return x, self.contiguous
        readable = [t if t is None or t.stride(-1) == 1 else t.contiguous() for t in x[:3]]
        x = Inputs._make([*readable, *x[3:]])
        strides = [_strides(t, t.stride(0), t.stride(1), t.stride(-2)) for t in _operands(x)]
        return x, Operands(*strides)

    def outputs(self, like: Tensor) -> Tensors:
        """Context, weights, and the penalty or None; in half precision, also float32 weights."""
        penalty = empty((self.sentences,), like, self._penalty) if self._penalty else None
        results = empty(self._context, like), empty(self._weights, like), penalty
        return (*results, empty(self._weights, like, torch.float32)) if self.half else results

    def unrounded(self, saved: Tensors) -> Tensor:
        """The weights in float32, from what backward is given."""
        return saved[self.half]

    def gradient(self, like: Tensor) -> Tensor:
        """Contiguous, whatever the strides of `like`."""
        return torch.empty_like(like) if like.is_contiguous() else empty(like.shape, like)


def all_contiguous(x: Inputs) -> bool:
    contiguous = x.query.is_contiguous() and x.key.is_contiguous()
    return contiguous and (x.value is None or x.value.is_contiguous())


def _if_contiguous(operand: Tensor, heads: int) -> Strides:
    rows, width = operand.shape[-2:]
    return _strides(operand, heads * rows * width, rows * width, width)


def _operands(x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    return x.query, x.key, x.key if x.value is None else x.value


def _strides(operand: Tensor, batch: int, head: int, row: int) -> Strides:
    """A dimension that is absent or has one entry gets a stride of 0, which shares that entry."""
    batched = operand.dim() > 2 and operand.shape[0] > 1
    return Strides(batch if batched else 0, head if operand.dim() == 4 else 0, row)
