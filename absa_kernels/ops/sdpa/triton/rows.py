"""Runs of queries or keys: where they are, how they are read and written, and their products."""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton import numerics
from absa_kernels.backends.triton.numerics import INTERPRETED, dot
from absa_kernels.ops.sdpa.triton.arguments import Call, Operand, value_of

_SECTION = tl.constexpr(16)  # heads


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
    """A tile of `[B, heads, K]`."""
    rest, tile = divide(number, tl.cdiv(value_of(x.queries), x.QUERIES))
    sentence, head = divide(rest, heads)
    return queries_of(x, sentence, head, tile * x.QUERIES)


@triton.jit
def own_queries(x: Call) -> Rows:
    """This program's. Late queries come first, since causal ones take the longest."""
    tiles = tl.cdiv(value_of(x.queries), x.QUERIES)
    sentence, head, turn = _own_turn(x, value_of(x.heads), tiles)
    return queries_of(x, sentence, head, (tiles - 1 - turn) * x.QUERIES)


@triton.jit
def own_keys(x: Call) -> Rows:
    """This program's. Early keys come first, for the same reason."""
    groups = value_of(x.heads) // value_of(x.share)
    sentence, group, turn = _own_turn(x, groups, tl.cdiv(value_of(x.keys), x.KEYS))
    return keys_of(x, sentence, group, turn * x.KEYS)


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


@triton.jit
def planes_of(x: Call, data: tl.tensor, queries: Rows, planes: tl.tensor) -> tl.tensor:
    """Those of the queries' head, in a contiguous `data [B, heads, planes, K]`."""
    return data + (queries.sentence * value_of(x.heads) + queries.head) * planes * queries.extent


@triton.jit
def load_planes(
    data: tl.tensor, rows: Rows, PLANES: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The rows' entries in each of `data [PLANES, K or L]`, and zeros to make up four.

    Triton has each thread fetch its own copy of a block with fewer entries than threads. Four
    planes together are fetched once, into shared memory.
    """
    plane = tl.arange(0, 4)[:, None]
    wanted = (plane < PLANES) & real(rows)[None, :]
    found = tl.load(data + (plane * rows.extent.to(tl.int64) + rows.index[None, :]), wanted, 0.0)
    even, odd = tl.split(tl.reshape(tl.trans(found), [rows.index.shape[0], 2, 2]))
    a, c = tl.split(even)
    b, d = tl.split(odd)
    return a, b, c, d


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
def leading(x: Call, of: Operand, rows: Rows) -> tl.tensor:
    """The columns that the first step of a product takes. A placeholder, if `of` is None."""
    found = rows.index
    if of is not None:
        found = load(of, rows, tl.arange(0, fitted(of.WIDTH, x.DEPTH)))
    return found


@triton.jit
def products(
    x: Call, a: Operand, down: Rows, b: Operand, across: Rows, held: tl.tensor
) -> tl.tensor:
    """`a[down] @ b[across].T`, given the `leading` columns of the first.

    A width of up to `DEPTH` takes one step, which shares the caller's own load of `b`. A greater
    width is hidden from the compiler, which would unroll the loop and run out of registers.
    """
    DEPTH: tl.constexpr = fitted(a.WIDTH, x.DEPTH)
    total = zeros(down, across.index)
    for first in range(0, DEPTH if a.WIDTH <= DEPTH else value_of(a.width), DEPTH):
        columns = first + tl.arange(0, DEPTH)
        left = held if a.WIDTH <= DEPTH else load(a, down, columns)
        right = tl.trans(load(b, across, columns))
        if INTERPRETED:  # where BLAS would give a recomputed logit other bits in another tile
            total += tl.sum(left.to(tl.float32)[:, :, None] * right.to(tl.float32)[None], 1)
        else:
            total = dot(left, right, total, x.PRECISION)
    return total


@triton.jit
def add_gradient(x: Call, total: tl.tensor, weights: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """`total + weights @ rows`. A power of two brings weights of any size into float16's range."""
    if rows.dtype == tl.float16:
        largest = tl.maximum(tl.max(tl.abs(weights), 1), 2.0**-40)[:, None]
        exponent = largest.to(tl.int32, bitcast=True) & 0x7F800000
        down = (0x7F000000 - exponent).to(tl.float32, bitcast=True)
        total = dot(weights * down, rows, total * down, x.PRECISION)
        total *= exponent.to(tl.float32, bitcast=True)
    else:
        total = dot(weights, rows, total, x.PRECISION)
    return total


@triton.jit
def _own_turn(
    x: Call, heads: tl.tensor, tiles: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The sentence and head of this program, and how many of that head's tiles start before it.

    The heads of a section take turns, so that no long tile is left for the end of the launch.
    Sections follow each other, so that the rows in use stay in the cache.
    """
    section, within = divide(tl.program_id(0), _SECTION * tiles)
    first = section * _SECTION
    turn, member = divide(within, tl.minimum(tl.num_programs(0) // tiles - first, _SECTION))
    sentence, head = divide(first + member, heads)
    return sentence, head, turn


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
