"""A tile is where a run of queries meets a run of keys. These are its cells and its logits.

Queries run down a tile, or across it in a kernel that is `TRANSPOSED`. A kernel chooses the way
that lets its last product take the tile straight from registers, and no other code needs to know.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows
from absa_kernels.ops.sdpa.triton.arguments import Call, Cells, Operand, value_of
from absa_kernels.ops.sdpa.triton.rows import Rows

MASKED = tl.constexpr(-float("inf"))


class Tile(NamedTuple):
    queries: Rows
    keys: Rows


@triton.jit
def by_query(x: Call, values: tl.tensor) -> tl.tensor:
    """`[QUERIES]`, to broadcast over a tile."""
    return tl.expand_dims(values, 0 if x.TRANSPOSED else 1)


@triton.jit
def by_key(x: Call, values: tl.tensor) -> tl.tensor:
    return tl.expand_dims(values, 1 if x.TRANSPOSED else 0)


@triton.jit
def zeros(x: Call) -> tl.tensor:
    return tl.full([x.KEYS, x.QUERIES] if x.TRANSPOSED else [x.QUERIES, x.KEYS], 0, tl.float32)


@triton.jit
def in_head(x: Call, tile: Tile, head: tl.tensor) -> Tile:
    return Tile(
        rows.in_head(tile.queries, head), rows.in_head(tile.keys, head // value_of(x.share))
    )


@triton.jit
def first_keys(x: Call, queries: Rows) -> tuple[Rows, tl.tensor]:
    """The first keys of the queries' head, and the end of those that any of them may attend to."""
    keys = rows.keys_of(x, queries.sentence, queries.head // value_of(x.share), 0)
    end = tl.where(queries.first < queries.length, keys.length, 0)
    if x.CAUSAL:
        end = tl.minimum(end, tl.minimum(queries.first + x.QUERIES, queries.length))
    return keys, end


@triton.jit
def first_queries(x: Call, keys: Rows) -> tuple[Rows, tl.tensor]:
    """The first queries that may attend to any of the keys, and the end of those that may."""
    head = keys.head * value_of(x.share)
    queries = rows.queries_of(x, keys.sentence, head, keys.first if x.CAUSAL else 0)
    return queries, tl.where(keys.first < keys.length, queries.length, 0)


@triton.jit
def present(x: Call, tile: Tile) -> tl.tensor:
    return by_query(x, rows.present(tile.queries)) & by_key(x, rows.present(tile.keys))


@triton.jit
def pointers(x: Call, of: Cells, tile: Tile) -> tl.tensor:
    queries, keys = tile
    origin = of.data + queries.sentence * value_of(of.batch_stride)
    origin += tl.cast(queries.head, tl.int64) * value_of(of.head_stride)
    origin += by_query(x, queries.index.to(tl.int64) * value_of(of.query_stride))
    return origin + by_key(x, keys.index.to(tl.int64) * of.key_stride)


@triton.jit
def load(x: Call, of: Cells, tile: Tile) -> tl.tensor:
    real = by_query(x, rows.real(tile.queries)) & by_key(x, rows.real(tile.keys))
    return tl.load(pointers(x, of, tile), real, 0)


@triton.jit
def products(x: Call, of_queries: Operand, of_keys: Operand, tile: Tile) -> tl.tensor:
    if x.TRANSPOSED:
        found = rows.products(x, of_keys, tile.keys, of_queries, tile.queries)
    else:
        found = rows.products(x, of_queries, tile.queries, of_keys, tile.keys)
    return found


@triton.jit
def logits(x: Call, tile: Tile) -> tl.tensor:
    return _masked(x, tile, x.scale * products(x, x.query, x.key, tile))


@triton.jit
def teacher_logits(x: Call, tile: Tile) -> tl.tensor:
    keys = rows.in_head(tile.keys, tile.queries.head // value_of(x.teacher_share))
    found = products(x, x.teacher_query, x.teacher_key, Tile(tile.queries, keys))
    return _masked(x, tile, x.teacher_scale * found)


@triton.jit
def _masked(x: Call, tile: Tile, logits: tl.tensor) -> tl.tensor:
    """With the bias, and `MASKED` wherever the query does not attend, whatever was there."""
    queries, keys = tile
    visible = tl.where(rows.real(queries), keys.length, 0)
    if x.CAUSAL:
        visible = tl.minimum(visible, queries.index + 1)
    allowed = by_key(x, keys.index) < by_query(x, visible)
    if x.mask is not None:
        allowed &= load(x, x.mask, tile) != 0
    if x.bias is not None:
        bias = load(x, x.bias, tile).to(tl.float32)
        allowed &= bias != MASKED
        logits += bias
    return tl.where(allowed, logits, MASKED)
