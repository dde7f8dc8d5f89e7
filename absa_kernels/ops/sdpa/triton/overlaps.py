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
    queries = rows.own_queries(x)
    other = tl.program_id(1)
    if other <= queries.head:
        keys, end = tiles.first_keys(x, queries)
        overlap = tl.full([x.QUERIES], 0, tl.float32)
        own = tiles.at(x, queries, keys)
        theirs = tiles.in_head(x, own, other)
        for first in range(0, end, x.KEYS):
            _, exponents = softmax.recompute(x, tiles.moved(x, own, first))
            exponents += softmax.recompute(x, tiles.moved(x, theirs, first))[1]
            overlap += tl.sum(tl.exp2(exponents), 1)
        overlap *= softmax.saved_normaliser(x, queries)
        overlap *= softmax.saved_normaliser(x, theirs.queries)
        softmax.store_statistic(x, queries, OWN + other, overlap)
        if other < queries.head:
            softmax.store_statistic(x, theirs.queries, OWN + queries.head, overlap)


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
def factors(x: Call, queries: Rows) -> tuple[tl.tensor, tl.tensor]:
    """What turns `term` into the gradient of the weights, and its mean under them."""
    mean = tl.full([x.QUERIES], 0, tl.float32)
    for other in range(value_of(x.heads)):
        overlap, excess = _entry(x, queries, other)
        mean += excess * overlap
    norm = tl.load(x.penalties + rows.flat_for_all_heads(queries), rows.real(queries), 0.0)
    return tl.where(norm == 0, 0.0, 2.0 / norm), mean


@triton.jit
def term(x: Call, tile: Tile) -> tl.tensor:
    """The tile's row of (G − I) α. Beyond an edge, where its own α is zero, it is only finite."""
    total = tiles.zeros(x)
    for other in tl.range(value_of(x.heads), num_stages=x.STAGES):
        theirs = tiles.in_head(x, tile, other)
        peak, factor, _, _ = softmax.saved(x, theirs.queries)
        overlap, _, _, _ = softmax.load_statistics(x, tile.queries, OWN + other, 1)
        factor *= overlap - tl.where(other == tile.queries.head, 1.0, 0.0)
        exponents = (tiles.logits(x, theirs, EDGES=False) - by_query(x, peak)) * x.scaling.late
        total += by_query(x, factor) * tl.exp2(tl.minimum(exponents, 0.0))
    return total


@triton.jit
def _entry(x: Call, queries: Rows, other: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Of G, and of G − I. A head that attends to nothing is no row of either."""
    overlap = softmax.load_statistic(x, queries, OWN + other)
    identity = tl.where(softmax.attends(x, queries), tl.where(other == queries.head, 1.0, 0.0), 0.0)
    return overlap, overlap - identity
