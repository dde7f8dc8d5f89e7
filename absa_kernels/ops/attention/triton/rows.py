"""Tiles of one sentence's queries, keys, values and their gradients."""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton.cells import QUERIES, TOKENS, Cells, flagged
from absa_kernels.backends.triton.numerics import dot, load_in_order, store
from absa_kernels.backends.triton.sentences import Span

CHUNK = tl.constexpr(64)  # columns in a tile


class Rows(NamedTuple):
    """One sentence's rows of a tensor. The two sizes are constants once the code is inlined."""

    first: tl.tensor
    stride: tl.tensor
    width: tl.tensor


class Sentence(NamedTuple):
    """All that a program reads of the inputs, apart from the penalty's."""

    cells: Cells
    query: Rows
    key: Rows
    value: Rows
    score: tl.tensor  # None for dot attention
    scale: tl.tensor


@triton.jit
def rows_of(
    operand: tl.tensor,
    span: Span,
    sentence: tl.tensor,
    heads: tl.tensor,
    batch_stride: tl.tensor,  # this and the next are multiples of UNIT, and are given in UNITs,
    head_stride: tl.tensor,  # so that the compiler knows how the rows are aligned
    STRIDE: tl.constexpr,
    WIDTH: tl.constexpr,
    UNIT: tl.constexpr,
    RAGGED: tl.constexpr,
) -> Rows:
    if RAGGED:
        offset = span.start * STRIDE
    else:
        batch, head = (sentence // heads).to(tl.int64), (sentence % heads).to(tl.int64)
        offset = (batch * batch_stride + head * head_stride) * UNIT
    return Rows(operand + offset, STRIDE, WIDTH)


@triton.jit
def dense_rows(tensor: tl.tensor, span: Span, WIDTH: tl.constexpr) -> Rows:
    """Of a result or a gradient, which is contiguous."""
    return Rows(tensor + span.start * WIDTH, WIDTH, WIDTH)


@triton.jit
def row_at(rows: Rows, index: tl.tensor) -> tl.tensor:
    return rows.first + tl.cast(index, tl.int64) * rows.stride


@triton.jit
def load_row(row: tl.tensor, column: tl.tensor, width: tl.tensor) -> tl.tensor:
    """`[1, CHUNK]`, in float32."""
    return tl.load(row + column[None, :], column[None, :] < width, 0.0).to(tl.float32)


@triton.jit
def load_tokens(rows: Rows, cells: Cells, token: tl.tensor, column: tl.tensor) -> tl.tensor:
    return load_rows(rows, token, flagged(cells.tokens, cells.mask, token), column)


@triton.jit
def load_rows(rows: Rows, index: tl.tensor, real: tl.tensor, column: tl.tensor) -> tl.tensor:
    """Rows that are not `real` may hold NaN, and are read as zeros."""
    pointers = row_at(rows, index[:, None]) + column[None, :]
    return tl.load(pointers, real[:, None] & (column < rows.width)[None, :], 0.0)


@triton.jit
def store_rows(rows: Rows, span: Span, index: tl.tensor, column: tl.tensor, x: tl.tensor) -> None:
    pointers = row_at(rows, index[:, None]) + column[None, :]
    store(pointers, x, (index < span.length)[:, None] & (column < rows.width)[None, :])


@triton.jit
def inner_products(
    cells: Cells,
    query_rows: Rows,
    token_rows: Rows,
    query: tl.tensor,
    token: tl.tensor,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """`query_rows[query] @ token_rows[token].T`."""
    real_query = flagged(cells.queries, cells.query_mask, query)
    real_token = flagged(cells.tokens, cells.mask, token)
    total = tl.full([TOKENS, QUERIES], 0, tl.float32)
    for first in range(0, token_rows.width, CHUNK):
        column = first + tl.arange(0, CHUNK)
        left = load_rows(token_rows, token, real_token, column)
        pointers = row_at(query_rows, query[None, :]) + column[:, None]
        real = real_query[None, :] & (column < token_rows.width)[:, None]
        if PRECISION == "ieee" and left.dtype == tl.float32:
            # Without tensor cores, shared memory is not swizzled. Unless the queries are made to
            # lie side by side there, all of a warp's threads read from one bank.
            right = load_in_order(pointers, real)
        else:
            right = tl.load(pointers, real, 0.0)
        total = dot(left, right, total, PRECISION)
    return tl.trans(total)
