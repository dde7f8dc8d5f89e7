"""The softmax of each query: built up tile by tile, saved, and used again to recompute weights.

The largest logit and the sum of exponentials are kept apart, since their log-sum would lose the
sum's digits beside a large logit. Logits stay in natural units until the largest is subtracted,
since a mask of the lowest float would overflow in any other.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, value_of
from absa_kernels.ops.sdpa.triton.rows import Rows
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_query

# The planes of `statistics [B, heads, planes, K]`. A softmax takes two: its peak, and the factor
# that normalises its exponentials. Those from `OWN` on are the penalty's.
SOFTMAX, OWN = tl.constexpr(0), tl.constexpr(2)
_LOWEST = tl.constexpr(-3.4028234663852886e38)


class Softmax(NamedTuple):
    """Each is `[QUERIES]`, over the keys so far."""

    peak: tl.tensor  # the largest logit
    total: tl.tensor  # Σ exp(logit − peak)


class Step(NamedTuple):
    """What one more tile did to a softmax."""

    shifted: tl.tensor  # the tile's logits, less the new peak
    exponentials: tl.tensor  # of those
    shift: tl.tensor  # [QUERIES]: the old peak less the new, by which earlier logits move
    decay: tl.tensor  # [QUERIES]: its exponential, by which earlier sums shrink
    earlier: tl.tensor  # [QUERIES]: the earlier keys' part of the new total


@triton.jit
def begin(x: Call) -> Softmax:
    """A finite peak keeps -inf − -inf out of the masked cells."""
    return Softmax(tl.full([x.QUERIES], _LOWEST, tl.float32), tl.full([x.QUERIES], 0, tl.float32))


@triton.jit
def advance(softmax: Softmax, logits: tl.tensor) -> tuple[Softmax, Step]:
    """`max` may drop a NaN, which then reaches the total through its own exponential."""
    peak = tl.maximum(softmax.peak, tl.max(logits, 1))
    shifted, shift = logits - peak[:, None], softmax.peak - peak
    exponentials, decay = tl.exp(shifted), tl.exp(shift)
    earlier = decay * softmax.total
    step = Step(shifted, exponentials, shift, decay, earlier)
    return Softmax(peak, earlier + tl.sum(exponentials, 1)), step


@triton.jit
def normaliser(softmax: Softmax) -> tl.tensor:
    """Zero for a query that attends to nothing."""
    return 1.0 / tl.where(softmax.total == 0, float("inf"), softmax.total)


@triton.jit
def save(x: Call, queries: Rows, plane: tl.constexpr, softmax: Softmax) -> None:
    store_statistic(x, queries, plane, softmax.peak)
    store_statistic(x, queries, plane + 1, normaliser(softmax))


@triton.jit
def attends(x: Call, queries: Rows) -> tl.tensor:
    return load_statistic(x, queries, SOFTMAX + 1) != 0


@triton.jit
def recompute(
    x: Call, queries: Rows, plane: tl.constexpr, logits: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """From a saved softmax: the weights of a tile's logits, and those logits less the peak."""
    shifted = logits - by_query(x, load_statistic(x, queries, plane))
    return tl.exp(shifted) * by_query(x, load_statistic(x, queries, plane + 1)), shifted


@triton.jit
def weights(x: Call, tile: Tile) -> tl.tensor:
    return recompute(x, tile.queries, SOFTMAX, tiles.logits(x, tile))[0]


@triton.jit
def load_statistic(x: Call, queries: Rows, plane: tl.tensor) -> tl.tensor:
    return tl.load(_statistic(x, queries, plane), rows.real(queries), 0.0)


@triton.jit
def store_statistic(x: Call, queries: Rows, plane: tl.tensor, values: tl.tensor) -> None:
    tl.store(_statistic(x, queries, plane), values, rows.present(queries))


@triton.jit
def _statistic(x: Call, queries: Rows, plane: tl.tensor) -> tl.tensor:
    head = queries.sentence * value_of(x.heads) + queries.head
    return x.statistics + (head * value_of(x.planes) + plane) * queries.extent + queries.index
