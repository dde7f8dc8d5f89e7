"""The backward kernels, which recompute each tile's weights.

Every gradient is a sum over tiles, in a direction of its own. So each has a kernel in which one
program makes the whole sum, in a fixed order, and nothing needs an atomic operation.

The gradient of a logit is α (gain · dα + slope · term − mean), where dα is that of its weight from
the output and the term is the penalty's. The other three are the same for all of a query's keys.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton import numerics
from absa_kernels.backends.triton.numerics import dot, only_if
from absa_kernels.ops.sdpa.triton import overlaps, penalties, rows, softmax, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, Cells, Operand, value_of
from absa_kernels.ops.sdpa.triton.dropout import dropped
from absa_kernels.ops.sdpa.triton.penalties import ACROSS_HEADS, DISTILLED
from absa_kernels.ops.sdpa.triton.rows import Rows
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_query

GAIN, MEAN, SLOPE, FACTORS = map(tl.constexpr, range(4))  # the planes of `x.factors`


@triton.jit
def sdpa_prepare(x: Call, output: Operand, d_output_copy: Operand) -> None:
    """Fills `x.factors` for a tile of queries. The copy is zero where one attends to nothing."""
    queries = rows.own_queries(x)
    mean = tl.full([x.QUERIES], 0, tl.float32)
    if x.d_output is not None:
        COLUMNS: tl.constexpr = rows.fitted(output.WIDTH, x.COLUMNS)
        attends = softmax.attends(x, queries)[:, None]
        for first in range(0, output.WIDTH, COLUMNS):
            columns = first + tl.arange(0, COLUMNS)
            given = tl.where(attends, rows.load(x.d_output, queries, columns).to(tl.float32), 0.0)
            if d_output_copy is not None:
                rows.store(d_output_copy, queries, columns, given)
            mean += tl.sum(given * rows.load(output, queries, columns), 1)
    if x.d_weights is not None:
        keys, end = tiles.first_keys(x, queries)
        start = tiles.at(x, queries, keys)
        for first in range(0, end, x.KEYS):
            tile = tiles.moved(x, start, first)
            weights, _ = softmax.recompute(x, tile)
            mean += tl.sum(weights * _given(x, tile, weights), 1)

    # A weight of 1 is its own mean, but the two were summed differently, and would leave noise.
    gain = tl.where(softmax.saved_normaliser(x, queries) == 1, 0.0, 1.0)
    mean, slope = gain * mean, tl.zeros_like(mean)
    if x.d_penalties is not None:
        slope, penalty_mean = penalties.factors(x, queries, gain)
        mean += slope * penalty_mean
    _store_factor(x, queries, GAIN, gain)
    _store_factor(x, queries, MEAN, mean)
    _store_factor(x, queries, SLOPE, slope)


@triton.jit
def sdpa_query_gradient(x: Call, d_query: Operand) -> None:
    """A program takes a tile of one head's queries through their keys.

    The gradients of a query's logits add up to zero, so what its keys have in common cancels. In
    half precision rounding leaves an excess, whose product with the mean key is taken out again.
    """
    queries = rows.own_queries(x)
    keys, end = tiles.first_keys(x, queries)
    columns = rows.own_columns(x, d_query)

    total, mean_key = rows.zeros(queries, columns), rows.zeros(queries, columns)
    excess = tl.full([x.QUERIES, 16], 0, tl.float32)  # in every column: a product sums for less
    start = tiles.at(x, queries, keys)
    for first in tl.range(0, end, x.KEYS, num_stages=x.STAGES):
        tile = tiles.moved(x, start, first)
        weights, d_logits = _differentiate(x, tile)
        key = rows.load(x.key, tile.keys, columns)
        total = rows.add_gradient(x, total, d_logits, key)
        if key.dtype != tl.float32:
            ones = tl.full([x.KEYS, 16], 1, tl.float32).to(key.dtype)
            excess = rows.add_gradient(x, excess, d_logits, ones)
            mean_key = dot(weights, key, mean_key, x.PRECISION)
    total -= tl.max(excess, 1)[:, None] * mean_key
    rows.store(d_query, queries, columns, total * x.scale)


@triton.jit
def sdpa_key_gradients(
    x: Call,
    d_key: Operand,
    d_value: Operand,
    d_key_bias: tl.tensor,  # [B, heads, L]: each head's part of a bias that its queries share
) -> None:
    """A program takes a tile of keys through the queries of every head that shares them."""
    keys = rows.own_keys(x)
    queries, end = tiles.first_queries(x, keys)
    key_columns, value_columns = rows.own_columns(x, x.key), rows.own_columns(x, x.value)
    # A weight is at most 1, and small ones would lose their digits in float16.
    LIFT: tl.constexpr = 2.0**15 if x.value.data.dtype.element_ty == tl.float16 else 1.0

    for_key, for_value = rows.zeros(keys, key_columns), rows.zeros(keys, value_columns)
    # Whatever was moved out of this loop would hold registers throughout the inner one.
    for head in tl.range(queries.head, queries.head + value_of(x.share), disable_licm=True):
        for_bias = tl.full([x.KEYS], 0, tl.float32)
        start = tiles.at(x, rows.in_head(queries, head), keys)
        for turn in tl.range(tl.cdiv(end - queries.first, x.QUERIES), num_stages=x.STAGES):
            tile = tiles.moved(x, start, queries.first + turn * x.QUERIES)
            weights, d_logits = _differentiate(x, tile)
            if d_value is not None:
                d_output = rows.load(x.d_output, tile.queries, value_columns)
                for_value = dot(dropped(x, tile, weights) * LIFT, d_output, for_value, x.PRECISION)
            if d_key is not None:
                query = rows.load(x.query, tile.queries, key_columns)
                for_key = rows.add_gradient(x, for_key, d_logits, query)
            for_bias += tl.sum(d_logits, 1)
        if d_key_bias is not None:
            at = rows.flat(rows.in_head(keys, head), value_of(x.heads))
            tl.store(d_key_bias + at, for_bias, only_if(tl.program_id(1) == 0, rows.present(keys)))

    if d_key is not None:
        rows.store(d_key, keys, key_columns, for_key * x.scale)
    if d_value is not None:
        rows.store(d_value, keys, value_columns, for_value * (x.keep_scale / LIFT))


@triton.jit
def sdpa_bias_gradient(
    x: Call,
    d_bias: Cells,
    sharing_sentences: tl.tensor,  # varying: how many share an entry, which is 1 or all
    sharing_heads: tl.tensor,
) -> None:
    """A program takes a tile of the bias through the sentences and heads that share it."""
    sentences, heads = value_of(sharing_sentences), value_of(sharing_heads)
    rest, tile_of_keys = rows.divide(tl.program_id(0), tl.cdiv(value_of(x.keys), x.KEYS))
    own = rows.numbered_queries(x, rest, value_of(x.heads) // heads)
    first = tile_of_keys * x.KEYS

    total = tiles.zeros(x)
    for sentence in range(own.sentence, own.sentence + sentences):
        queries = rows.queries_of(x, sentence, own.head, own.first)
        keys, end = tiles.first_keys(x, queries)
        for head in range(own.head, own.head + tl.where(first < end, heads, 0)):
            tile = tiles.in_head(x, tiles.at(x, queries, rows.moved(keys, first)), head)
            total += _differentiate(x, tile)[1]

    place = tiles.at(x, own, rows.keys_of(x, own.sentence, 0, first))
    numerics.store(tiles.pointers(x, d_bias, place), total, tiles.present(x, place))


@triton.jit
def _differentiate(x: Call, tile: Tile) -> tuple[tl.tensor, tl.tensor]:
    """The tile's weights, and the gradient of its logits."""
    if x.d_penalties is not None and x.KIND == ACROSS_HEADS:  # a loop, so before all else is held
        term = overlaps.term(x, tile)
    weights, exponents = softmax.recompute(x, tile)

    d_weights = tiles.zeros(x)
    if x.d_output is not None:
        d_weights = tiles.products(x, x.d_output, x.value, tile, tile.held.d_weights)
        if x.seed is not None:
            d_weights = dropped(x, tile, d_weights * x.keep_scale)
    if x.d_weights is not None:
        d_weights += _given(x, tile, weights)
    factors = rows.planes_of(x, x.factors, tile.queries, FACTORS)
    gain, mean, slope, _ = rows.load_planes(factors, tile.queries, FACTORS)
    centred = by_query(x, gain) * d_weights - by_query(x, mean)

    if x.d_penalties is None:
        d_logits = weights * centred
    elif x.KIND == DISTILLED:
        apart = weights - softmax.teacher_weights(x, tile)
        d_logits = weights * centred + by_query(x, slope) * apart
    else:
        if x.KIND != ACROSS_HEADS:
            term = penalties.term(x, tile, weights, exponents)
        d_logits = weights * (centred + by_query(x, slope) * term)
    return weights, d_logits


@triton.jit
def _store_factor(x: Call, queries: Rows, plane: tl.constexpr, values: tl.tensor) -> None:
    factors = rows.planes_of(x, x.factors, queries, FACTORS) + plane * queries.extent.to(tl.int64)
    tl.store(factors + queries.index, values, rows.present(queries))


@triton.jit
def _given(x: Call, tile: Tile, weights: tl.tensor) -> tl.tensor:
    """The caller's gradient of the weights, which may hold anything where they are masked."""
    return tl.where(weights == 0, 0.0, tiles.load(x, x.d_weights, tile).to(tl.float32))
