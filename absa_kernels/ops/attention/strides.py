"""Lets the kernels read queries, keys and values where they lie, so that views need no copy."""

from typing import NamedTuple

from torch import Tensor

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


def all_contiguous(x: Inputs) -> bool:
    contiguous = x.query.is_contiguous() and x.key.is_contiguous()
    return contiguous and (x.value is None or x.value.is_contiguous())


def if_contiguous(x: Inputs) -> Operands:
    """The strides that the operands have if they are contiguous."""
    found = []
    for operand in _operands(x):
        rows, width = operand.shape[-2:]
        found.append(_strides(operand, (x.heads() * rows * width, rows * width, width)))
    return Operands(*found)


def in_place(x: Inputs) -> tuple[Inputs, Operands]:
    """The operands and their strides. One is copied only if the elements of its rows lie apart."""
    readable = [t if t is None or t.stride(-1) == 1 else t.contiguous() for t in x[:3]]
    x = Inputs._make([*readable, *x[3:]])
    return x, Operands(
        *[_strides(t, (t.stride(0), t.stride(1), t.stride(-2))) for t in _operands(x)]
    )


def _operands(x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    return x.query, x.key, x.key if x.value is None else x.value


def _strides(operand: Tensor, strides: tuple[int, int, int]) -> Strides:
    """A dimension that is absent or has one entry gets a stride of 0, which shares that entry."""
    batch, head, row = strides
    batched = operand.dim() > 2 and operand.shape[0] > 1
    return Strides(batch if batched else 0, head if operand.dim() == 4 else 0, row)
