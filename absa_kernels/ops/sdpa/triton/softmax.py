"""The softmax of each query: built up tile by tile, saved, and used again to recompute weights.

The largest logit and the sum of exponentials are kept apart, since their log-sum would lose the
sum's digits beside a large logit. A logit becomes an *exponent*, of 2, only once the largest is
subtracted. So the largest gives exactly 1, and a mask of the lowest float does not overflow.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, Scaling, value_of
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

    exponents: tl.tensor  # of the tile's logits, from the new peak
    exponentials: tl.tensor  # of those
    shift: tl.tensor  # [QUERIES]: that of the old peak, by which earlier exponents move
    decay: tl.tensor  # [QUERIES]: its exponential, by which earlier sums shrink
    earlier: tl.tensor  # [QUERIES]: the earlier keys' part of the new total


@triton.jit
def begin(x: Call) -> Softmax:
    """A finite peak keeps -inf − -inf out of the masked cells."""
    return Softmax(tl.full([x.QUERIES], _LOWEST, tl.float32), tl.full([x.QUERIES], 0, tl.float32))


@triton.jit
def advance(softmax: Softmax, logits: tl.tensor, scaling: Scaling) -> tuple[Softmax, Step]:
    """`max` may drop a NaN, which then reaches the total through its own exponential."""
    peak = tl.maximum(softmax.peak, tl.max(logits, 1))
    exponents, shift = (logits - peak[:, None]) * scaling.late, (softmax.peak - peak) * scaling.late
    exponentials, decay = tl.exp2(exponents), tl.exp2(shift)
    earlier = decay * softmax.total
    step = Step(exponents, exponentials, shift, decay, earlier)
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
def saved_normaliser(x: Call, queries: Rows) -> tl.tensor:
    return load_statistic(x, queries, SOFTMAX + 1)


@triton.jit
def attends(x: Call, queries: Rows) -> tl.tensor:
    return saved_normaliser(x, queries) != 0


@triton.jit
def saved(x: Call, queries: Rows) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The peak and the normaliser, and then the teacher's."""
    return load_statistics(x, queries, SOFTMAX, 2 if x.teacher_query is None else 4)


@triton.jit
def recompute(x: Call, tile: Tile) -> tuple[tl.tensor, tl.tensor]:
    """From the saved softmax: the tile's weights, and their exponents."""
    peak, factor, _, _ = saved(x, tile.queries)
    return _recompute(x, tiles.logits(x, tile), x.scaling, peak, factor)


@triton.jit
def teacher_weights(x: Call, tile: Tile) -> tl.tensor:
    _, _, peak, factor = saved(x, tile.queries)
    return _recompute(x, tiles.teacher_logits(x, tile), x.teacher_scaling, peak, factor)[0]


@triton.jit
def _recompute(
    x: Call, logits: tl.tensor, scaling: Scaling, peak: tl.tensor, factor: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    exponents = (logits - by_query(x, peak)) * scaling.late
    return tl.exp2(exponents) * by_query(x, factor), exponents


@triton.jit
def load_statistics(
    x: Call, queries: Rows, first: tl.tensor, COUNT: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Up to four, in the way that is faster within a loop."""
    return rows.load_planes(_plane(x, queries, first), queries, COUNT)


@triton.jit
def load_statistic(x: Call, queries: Rows, plane: tl.tensor) -> tl.tensor:
    return tl.load(_plane(x, queries, plane) + queries.index, rows.real(queries), 0.0)


@triton.jit
def store_statistic(x: Call, queries: Rows, plane: tl.tensor, values: tl.tensor) -> None:
    tl.store(_plane(x, queries, plane) + queries.index, values, rows.present(queries))


@triton.jit
def _plane(x: Call, queries: Rows, plane: tl.tensor) -> tl.tensor:
    first = rows.planes_of(x, x.statistics, queries, value_of(x.planes))
    return first + plane * queries.extent.to(tl.int64)
