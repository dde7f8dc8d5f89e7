"""`Orthogonal` across heads: the norm of G − I, where G holds the overlaps Σ α α′ of two heads.

Each query's G is saved among its statistics, a row with each head. To stay in linear memory, a tile
recomputes the weights of every head that it is compared with.
"""

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows, softmax, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, value_of
from absa_kernels.ops.sdpa.triton.rows import Rows
from absa_kernels.ops.sdpa.triton.softmax import OWN
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_query


@triton.jit
def sdpa_overlaps(x: Call) -> None:
    """A program takes a tile of queries and a pair of heads. G is symmetric, so half rest."""
    queries = rows.numbered_queries(x, tl.program_id(0), value_of(x.heads))
    other = tl.program_id(1)
    if other <= queries.head:
        keys, end = tiles.first_keys(x, queries)
        overlap = tl.full([x.QUERIES], 0, tl.float32)
        for first in range(0, end, x.KEYS):
            tile = Tile(queries, rows.moved(keys, first))
            both = softmax.weights(x, tile) * softmax.weights(x, tiles.in_head(x, tile, other))
            overlap += tl.sum(both, 1)
        softmax.store_statistic(x, queries, OWN + other, overlap)
        if other < queries.head:
            softmax.store_statistic(x, rows.in_head(queries, other), OWN + queries.head, overlap)


@triton.jit
def sdpa_norms(x: Call) -> None:
    """A program takes a tile of queries, with all their heads."""
    queries = rows.numbered_queries(x, tl.program_id(0), 1)
    squared = tl.full([x.QUERIES], 0, tl.float32)
    for head in range(value_of(x.heads)):
        row = tl.full([x.QUERIES], 0, tl.float32)
        for other in range(value_of(x.heads)):
            _, excess = _entry(x, rows.in_head(queries, head), other)
            row += excess * excess
        squared += row
    at = rows.flat_for_all_heads(queries)
    tl.store(x.penalties + at, tl.sqrt_rn(squared), rows.present(queries))


@triton.jit
def slope(x: Call, tile: Tile) -> tl.tensor:
    """The gradient of the tile's weights, less its mean under them. It is 0 where the norm is."""
    queries = tile.queries
    total = tiles.zeros(x)
    for other in range(value_of(x.heads)):
        overlap, excess = _entry(x, queries, other)
        weights = softmax.weights(x, tiles.in_head(x, tile, other))
        total += by_query(x, excess) * (weights - by_query(x, overlap))
    norm = tl.load(x.penalties + rows.flat_for_all_heads(queries), rows.real(queries), 0.0)
    return total * by_query(x, tl.where(norm == 0, 0.0, 2.0 / norm))


@triton.jit
def _entry(x: Call, queries: Rows, other: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Of G, and of G − I. A head that attends to nothing is no row of either."""
    overlap = softmax.load_statistic(x, queries, OWN + other)
    identity = tl.where(softmax.attends(x, queries), tl.where(other == queries.head, 1.0, 0.0), 0.0)
    return overlap, overlap - identity
