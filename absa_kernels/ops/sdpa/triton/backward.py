"""The backward kernels, which recompute each tile's weights.

Every gradient is a sum over tiles, in a direction of its own. So each has a kernel in which one
program makes the whole sum, in a fixed order, and nothing needs an atomic operation.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton import numerics
from absa_kernels.backends.triton.numerics import only_if
from absa_kernels.ops.sdpa.triton import penalties, rows, softmax, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, Cells, Operand, value_of
from absa_kernels.ops.sdpa.triton.dropout import dropped
from absa_kernels.ops.sdpa.triton.softmax import SOFTMAX
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_query


@triton.jit
def sdpa_prepare(x: Call, d_output: Operand, output: Operand) -> None:
    """Fills `x.d_output` from the caller's `d_output`, and `x.means`, for a tile of queries."""
    queries = rows.numbered_queries(x, tl.program_id(0), value_of(x.heads))
    mean = tl.full([x.QUERIES], 0, tl.float32)
    if d_output is not None:
        COLUMNS: tl.constexpr = rows.fitted(output.WIDTH, x.COLUMNS)
        attends = softmax.attends(x, queries)[:, None]
        for first in range(0, output.WIDTH, COLUMNS):
            columns = first + tl.arange(0, COLUMNS)
            given = tl.where(attends, rows.load(d_output, queries, columns).to(tl.float32), 0.0)
            rows.store(x.d_output, queries, columns, given)
            mean += tl.sum(given * rows.load(output, queries, columns), 1)
    if x.d_weights is not None:
        keys, end = tiles.first_keys(x, queries)
        for first in range(0, end, x.KEYS):
            tile = Tile(queries, rows.moved(keys, first))
            weights = softmax.weights(x, tile)
            mean += tl.sum(weights * _given(x, tile, weights), 1)
    tl.store(x.means + rows.flat(queries, value_of(x.heads)), mean, rows.present(queries))


@triton.jit
def sdpa_query_gradient(x: Call, d_query: Operand) -> None:
    """A program takes a tile of one head's queries through their keys."""
    queries = rows.numbered_queries(x, tl.program_id(0), value_of(x.heads))
    keys, end = tiles.first_keys(x, queries)
    columns = rows.own_columns(x, d_query)

    total = rows.zeros(queries, columns)
    for first in range(0, end, x.KEYS):
        tile = Tile(queries, rows.moved(keys, first))
        _, d_logits = _differentiate(x, tile)
        total = rows.add_gradient(x, total, d_logits, rows.load(x.key, tile.keys, columns))
    rows.store(d_query, queries, columns, total * x.scale)


@triton.jit
def sdpa_key_gradients(
    x: Call,
    d_key: Operand,
    d_value: Operand,
    d_key_bias: tl.tensor,  # [B, heads, L]: each head's part of a bias that its queries share
) -> None:
    """A program takes a tile of keys through the queries of every head that shares them."""
    share = value_of(x.share)
    rest, tile_of_keys = rows.divide(tl.program_id(0), tl.cdiv(value_of(x.keys), x.KEYS))
    sentence, group = rows.divide(rest, value_of(x.heads) // share)
    keys = rows.keys_of(x, sentence, group, tile_of_keys * x.KEYS)
    queries, end = tiles.first_queries(x, keys)
    key_columns, value_columns = rows.own_columns(x, x.key), rows.own_columns(x, x.value)

    for_key, for_value = rows.zeros(keys, key_columns), rows.zeros(keys, value_columns)
    for head in range(queries.head, queries.head + share):
        for_bias = tl.full([x.KEYS], 0, tl.float32)
        for first in range(queries.first, end, x.QUERIES):
            tile = Tile(rows.in_head(rows.moved(queries, first), head), keys)
            weights, d_logits = _differentiate(x, tile)
            if d_value is not None:
                d_output = rows.load(x.d_output, tile.queries, value_columns)
                for_value = rows.add_gradient(x, for_value, dropped(x, tile, weights), d_output)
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
        rows.store(d_value, keys, value_columns, for_value * x.keep_scale)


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
            tile = tiles.in_head(x, Tile(queries, rows.moved(keys, first)), head)
            total += _differentiate(x, tile)[1]

    place = Tile(own, rows.keys_of(x, own.sentence, 0, first))
    numerics.store(tiles.pointers(x, d_bias, place), total, tiles.present(x, place))


@triton.jit
def _differentiate(x: Call, tile: Tile) -> tuple[tl.tensor, tl.tensor]:
    """The tile's weights, and the gradient of its logits."""
    queries = tile.queries
    weights, shifted = softmax.recompute(x, queries, SOFTMAX, tiles.logits(x, tile))

    d_weights = tiles.zeros(x)
    if x.d_output is not None:
        d_weights = dropped(x, tile, tiles.products(x, x.d_output, x.value, tile)) * x.keep_scale
    if x.d_weights is not None:
        d_weights += _given(x, tile, weights)
    mean = tl.load(x.means + rows.flat(queries, value_of(x.heads)), rows.real(queries), 0.0)
    # A weight of 1 is its own mean, but the two were summed differently, and would leave noise.
    d_logits = tl.where(weights == 1, 0.0, weights * (d_weights - by_query(x, mean)))

    if x.d_penalties is not None:
        d_logits += penalties.gradient(x, tile, weights, shifted)
    return weights, d_logits


@triton.jit
def _given(x: Call, tile: Tile, weights: tl.tensor) -> tl.tensor:
    """The caller's gradient of the weights, which may hold anything where they are masked."""
    return tl.where(weights == 0, 0.0, tiles.load(x, x.d_weights, tile).to(tl.float32))
