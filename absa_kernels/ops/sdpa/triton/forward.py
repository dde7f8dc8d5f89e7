"""The forward kernels: attention itself, and the weights for a caller that wants them."""

import triton
import triton.language as tl

from absa_kernels.backends.triton import numerics
from absa_kernels.ops.sdpa.triton import penalties, rows, softmax, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, Cells, Operand, value_of
from absa_kernels.ops.sdpa.triton.dropout import dropped
from absa_kernels.ops.sdpa.triton.penalties import ACROSS_HEADS, NONE
from absa_kernels.ops.sdpa.triton.softmax import SOFTMAX
from absa_kernels.ops.sdpa.triton.tiles import MASKED


@triton.jit
def sdpa_forward(x: Call, output: Operand, unrounded: Operand) -> None:
    """A program takes a tile of one head's queries through all the keys that they attend to."""
    queries = rows.own_queries(x)
    keys, end = tiles.first_keys(x, queries)
    columns = rows.own_columns(x, output)

    running, carried, total = softmax.begin(x), penalties.begin(x), rows.zeros(queries, columns)
    start = tiles.at(x, queries, keys)
    for first in tl.range(0, end, x.KEYS, num_stages=x.STAGES):
        tile = tiles.moved(x, start, first)
        running, step = softmax.advance(running, tiles.logits(x, tile), x.scaling)
        carried = penalties.carry(x, tile, carried, step)
        weights = dropped(x, tile, step.exponentials)
        values = rows.load(x.value, tile.keys, columns)
        total = numerics.dot(weights, values, total * step.decay[:, None], x.PRECISION)

    factor = softmax.normaliser(running)[:, None]
    total = tl.where(factor == 0, 0.0, total * (factor * x.keep_scale))  # a value may be NaN
    rows.store(output, queries, columns, total)
    if unrounded is not None:
        rows.store(unrounded, queries, columns, total)
    if tl.program_id(1) == 0:
        softmax.save(x, queries, SOFTMAX, running)
        if x.KIND != NONE and x.KIND != ACROSS_HEADS:
            penalties.finish(x, queries, carried, running)


@triton.jit
def sdpa_weights(x: Call, weights: Cells) -> None:
    """A program takes one tile."""
    rest, tile_of_keys = rows.divide(tl.program_id(0), tl.cdiv(value_of(x.keys), x.KEYS))
    queries = rows.numbered_queries(x, rest, value_of(x.heads))
    keys, end = tiles.first_keys(x, queries)
    tile = tiles.at(x, queries, rows.moved(keys, tile_of_keys * x.KEYS))

    found = tiles.zeros(x)
    if tile.keys.first < end:
        found = tl.where(tiles.logits(x, tile) == MASKED, 0.0, softmax.recompute(x, tile)[0])
    numerics.store(tiles.pointers(x, weights, tile), found, tiles.present(x, tile))
