"""Runs of queries or keys: where they are, how they are read and written, and their products."""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton import numerics
from absa_kernels.backends.triton.numerics import INTERPRETED, dot, narrow
from absa_kernels.ops.sdpa.triton.arguments import Call, Operand, value_of


class Rows(NamedTuple):
    """Consecutive queries or keys of one head."""

    sentence: tl.tensor  # int64
    head: tl.tensor  # for keys, their group
    first: tl.tensor
    index: tl.tensor  # [QUERIES] or [KEYS]
    length: tl.tensor  # of the sentence; the rows from here to `extent` are padding
    extent: tl.tensor  # K or L


@triton.jit
def divide(n: tl.tensor, by: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return n // by, n % by


@triton.jit
def queries_of(x: Call, sentence: tl.tensor, head: tl.tensor, first: tl.tensor) -> Rows:
    return _rows(sentence, head, first, x.query_lengths, x.queries, x.QUERIES)


@triton.jit
def keys_of(x: Call, sentence: tl.tensor, group: tl.tensor, first: tl.tensor) -> Rows:
    return _rows(sentence, group, first, x.lengths, x.keys, x.KEYS)


@triton.jit
def numbered_queries(x: Call, number: tl.tensor, heads: tl.tensor) -> Rows:
    """A tile of `[B, heads, K]`. Late queries come first, since causal ones take the longest."""
    tiles = tl.cdiv(value_of(x.queries), x.QUERIES)
    rest, tile = divide(number, tiles)
    sentence, head = divide(rest, heads)
    return queries_of(x, sentence, head, (tiles - 1 - tile) * x.QUERIES)


@triton.jit
def moved(rows: Rows, first: tl.tensor) -> Rows:
    index = first + tl.arange(0, rows.index.shape[0])
    return Rows(rows.sentence, rows.head, first, index, rows.length, rows.extent)


@triton.jit
def in_head(rows: Rows, head: tl.tensor) -> Rows:
    return Rows(rows.sentence, head, rows.first, rows.index, rows.length, rows.extent)


@triton.jit
def real(rows: Rows) -> tl.tensor:
    return rows.index < rows.length


@triton.jit
def present(rows: Rows) -> tl.tensor:
    """Real or padding."""
    return rows.index < rows.extent


@triton.jit
def flat(rows: Rows, heads: tl.tensor) -> tl.tensor:
    """Their offsets in a contiguous `[B, heads, K]`."""
    return (rows.sentence * heads + rows.head) * rows.extent + rows.index


@triton.jit
def flat_for_all_heads(rows: Rows) -> tl.tensor:
    """Their offsets in a contiguous `[B, K]` or `[B, L]`."""
    return rows.sentence * rows.extent + rows.index


@triton.constexpr_function
def fitted(width: int, most: int) -> int:
    """The columns of a tile that holds up to `most` of `width`. A product takes at least 16."""
    return min(max(1 << (width - 1).bit_length(), 16), most)


@triton.jit
def own_columns(x: Call, of: Operand) -> tl.tensor:
    """Those that this program fills. The grid's second axis divides a wide result."""
    columns = tl.arange(0, fitted(of.WIDTH, x.COLUMNS))
    if x.key.WIDTH > x.COLUMNS or x.value.WIDTH > x.COLUMNS:
        columns += tl.program_id(1) * x.COLUMNS
    return columns


@triton.jit
def zeros(rows: Rows, columns: tl.tensor) -> tl.tensor:
    return tl.full([rows.index.shape[0], columns.shape[0]], 0, tl.float32)


@triton.jit
def load(of: Operand, rows: Rows, columns: tl.tensor) -> tl.tensor:
    """Zero on padding, which is never read."""
    wanted = real(rows)[:, None] & (columns < of.WIDTH)[None, :]
    return tl.load(_pointers(of, rows, columns), wanted, 0.0)


@triton.jit
def store(of: Operand, rows: Rows, columns: tl.tensor, tile: tl.tensor) -> None:
    """Padding gets zero."""
    wanted = present(rows)[:, None] & (columns < of.WIDTH)[None, :]
    numerics.store(_pointers(of, rows, columns), tl.where(real(rows)[:, None], tile, 0.0), wanted)


@triton.jit
def products(x: Call, a: Operand, down: Rows, b: Operand, across: Rows) -> tl.tensor:
    """`a[down] @ b[across].T`.

    A width of up to `DEPTH` takes one step. Triton then moves the load of whichever side stays the
    same out of the caller's loop, and shares the other with the caller's own load of it. A greater
    width is hidden from the compiler, which would unroll the loop and run out of registers.
    """
    DEPTH: tl.constexpr = fitted(a.WIDTH, x.DEPTH)
    total = zeros(down, across.index)
    for first in range(0, DEPTH if a.WIDTH <= DEPTH else value_of(a.width), DEPTH):
        columns = first + tl.arange(0, DEPTH)
        left, right = load(a, down, columns), tl.trans(load(b, across, columns))
        if INTERPRETED:  # where BLAS would give a recomputed logit other bits in another tile
            total += tl.sum(left.to(tl.float32)[:, :, None] * right.to(tl.float32)[None], 1)
        else:
            total = dot(left, right, total, x.PRECISION)
    return total


@triton.jit
def add_weighted(x: Call, total: tl.tensor, weights: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """`total + weights @ rows`, for weights in float32.

    In half precision, what rounding takes from the weights gets a product of its own. Without it a
    query's gradient would keep a part of the keys' mean, which has to cancel.
    """
    if rows.dtype != tl.float32:
        rounded = narrow(weights, rows.dtype)
        total = dot(rounded, rows, total, x.PRECISION)
        weights -= rounded.to(tl.float32)
    return dot(weights, rows, total, x.PRECISION)


@triton.jit
def add_gradient(x: Call, total: tl.tensor, weights: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """`add_weighted` for weights of any size, which a power of two brings into float16's range."""
    if rows.dtype == tl.float16:
        largest = tl.maximum(tl.max(tl.abs(weights), 1), 2.0**-40)[:, None]
        exponent = largest.to(tl.int32, bitcast=True) & 0x7F800000
        down = (0x7F000000 - exponent).to(tl.float32, bitcast=True)
        total = add_weighted(x, total * down, weights * down, rows)
        total *= exponent.to(tl.float32, bitcast=True)
    else:
        total = add_weighted(x, total, weights, rows)
    return total


@triton.jit
def _rows(
    sentence: tl.tensor,
    head: tl.tensor,
    first: tl.tensor,
    lengths: tl.tensor,  # [B], unchecked; or None
    size: tl.tensor,  # varying
    COUNT: tl.constexpr,
) -> Rows:
    extent = value_of(size)
    length = extent
    if lengths is not None:
        length = tl.minimum(tl.maximum(tl.load(lengths + sentence), 0), extent).to(extent.dtype)
    return Rows(
        tl.cast(sentence, tl.int64), head, first, first + tl.arange(0, COUNT), length, extent
    )


@triton.jit
def _pointers(of: Operand, rows: Rows, columns: tl.tensor) -> tl.tensor:
    origin = rows.sentence * value_of(of.batch_stride)
    origin += tl.cast(rows.head, tl.int64) * value_of(of.head_stride)
    down = rows.index.to(tl.int64) * value_of(of.row_stride) * of.UNIT
    across = columns.to(tl.int64) * of.column_stride
    return of.data + origin * of.UNIT + down[:, None] + across[None, :]
