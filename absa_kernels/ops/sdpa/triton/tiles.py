"""A tile is where a run of queries meets a run of keys. These are its cells and its logits.

Queries run down a tile, or across it in a kernel that is `TRANSPOSED`. A kernel chooses the way
that lets its last product take the tile straight from registers, and no other code needs to know.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows
from absa_kernels.ops.sdpa.triton.arguments import Call, Cells, Operand, Scaling, value_of
from absa_kernels.ops.sdpa.triton.rows import Rows

MASKED = tl.constexpr(-float("inf"))


class Held(NamedTuple):
    """The rows that run down a tile, for each of its products. They are loaded before a loop."""

    logits: tl.tensor
    teacher: tl.tensor
    d_weights: tl.tensor


class Tile(NamedTuple):
    queries: Rows
    keys: Rows
    held: Held


@triton.jit
def at(x: Call, queries: Rows, keys: Rows) -> Tile:
    """The compiler drops the loads that a kernel does not use."""
    if x.TRANSPOSED:
        teacher = rows.leading(x, x.teacher_key, _of_the_teacher(x, queries, keys))
        held = Held(rows.leading(x, x.key, keys), teacher, rows.leading(x, x.value, keys))
    else:
        own, teacher = rows.leading(x, x.query, queries), rows.leading(x, x.teacher_query, queries)
        held = Held(own, teacher, rows.leading(x, x.d_output, queries))
    return Tile(queries, keys, held)


@triton.jit
def moved(x: Call, tile: Tile, first: tl.tensor) -> Tile:
    """With other rows across it."""
    if x.TRANSPOSED:
        found = Tile(rows.moved(tile.queries, first), tile.keys, tile.held)
    else:
        found = Tile(tile.queries, rows.moved(tile.keys, first), tile.held)
    return found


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
    group = head // value_of(x.share)
    return at(x, rows.in_head(tile.queries, head), rows.in_head(tile.keys, group))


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
    queries, keys = tile.queries, tile.keys
    origin = of.data + queries.sentence * value_of(of.batch_stride)
    origin += tl.cast(queries.head, tl.int64) * value_of(of.head_stride)
    origin += by_query(x, queries.index.to(tl.int64) * value_of(of.query_stride))
    return origin + by_key(x, keys.index.to(tl.int64) * of.key_stride)


@triton.jit
def load(x: Call, of: Cells, tile: Tile) -> tl.tensor:
    real = by_query(x, rows.real(tile.queries)) & by_key(x, rows.real(tile.keys))
    return tl.load(pointers(x, of, tile), real, 0)


@triton.jit
def products(
    x: Call, of_queries: Operand, of_keys: Operand, tile: Tile, held: tl.tensor
) -> tl.tensor:
    if x.TRANSPOSED:
        found = rows.products(x, of_keys, tile.keys, of_queries, tile.queries, held)
    else:
        found = rows.products(x, of_queries, tile.queries, of_keys, tile.keys, held)
    return found


@triton.jit
def logits(x: Call, tile: Tile, EDGES: tl.constexpr = True) -> tl.tensor:
    """`MASKED` wherever the query does not attend, whatever was there.

    Without `EDGES`, padding and the cells over a causal diagonal may hold anything.
    """
    return _logits(x, tile, x.query, x.key, tile.held.logits, x.scaling, EDGES)


@triton.jit
def teacher_logits(x: Call, tile: Tile) -> tl.tensor:
    taught = Tile(tile.queries, _of_the_teacher(x, tile.queries, tile.keys), tile.held)
    held = tile.held.teacher
    return _logits(x, taught, x.teacher_query, x.teacher_key, held, x.teacher_scaling, True)


@triton.jit
def _of_the_teacher(x: Call, queries: Rows, keys: Rows) -> Rows:
    if x.teacher_key is not None:
        keys = rows.in_head(keys, queries.head // value_of(x.teacher_share))
    return keys


@triton.jit
def _logits(
    x: Call,
    tile: Tile,
    query: Operand,
    key: Operand,
    held: tl.tensor,
    scaling: Scaling,
    EDGES: tl.constexpr,
) -> tl.tensor:
    # Loaded after the product, these would make Triton compute the softmax twice, in two layouts.
    if x.mask is not None:
        allowed = load(x, x.mask, tile) != 0
    if x.bias is not None:
        bias = load(x, x.bias, tile).to(tl.float32)
    logits = products(x, query, key, tile, held)

    if x.bias is not None:
        logits = tl.where(bias == MASKED, MASKED, scaling.early * logits + bias)
        if EDGES and _is_on_an_edge(x, tile):
            logits = tl.where(_visible(x, tile), logits, MASKED)
    elif not EDGES:
        logits *= scaling.early
    elif _is_on_an_edge(x, tile) | (scaling.early != 1.0):
        logits = tl.where(_visible(x, tile), scaling.early * logits, MASKED)
    if x.mask is not None:
        logits = tl.where(allowed, logits, MASKED)
    return logits


@triton.jit
def _is_on_an_edge(x: Call, tile: Tile) -> tl.tensor:
    """Whether it reaches into padding, or over a causal diagonal. Most tiles do neither."""
    queries, keys = tile.queries, tile.keys
    seen_by_all = tl.minimum(keys.length, queries.first + 1) if x.CAUSAL else keys.length
    return (keys.first + x.KEYS > seen_by_all) | (queries.first + x.QUERIES > queries.length)


@triton.jit
def _visible(x: Call, tile: Tile) -> tl.tensor:
    queries, keys = tile.queries, tile.keys
    seen = tl.where(rows.real(queries), keys.length, 0)
    if x.CAUSAL:
        seen = tl.minimum(seen, queries.index + 1)
    return by_key(x, keys.index) < by_query(x, seen)
