"""The penalties that follow from one sum over each query's keys, which the tiles carry along.

With e = exp(logit − peak), α = e / Σe, and t for the teacher's:

    penalty     carried sum                  value                   gradient of a logit
    Sparse      Σ e²                         1 − Σα²                 −2α (α − Σα²)
    Entropy     Σ e log e                    log Σe − Σ α log e      −α (log e − Σ α log e)
    Guided      Σ e cost                     Σ α cost                α (cost − Σ α cost)
    Distilled   Σ eₜ (log eₜ − log e)        Σ αₜ (log αₜ − log α)   α − αₜ

A new one takes a branch in each of `carry`, `finish` and `gradient`. `Orthogonal` across heads
needs the other heads' finished softmax, so it has a pass of its own, in overlaps.py.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.ops.penalty import kinds
from absa_kernels.ops.sdpa.triton import overlaps, rows, softmax, tiles
from absa_kernels.ops.sdpa.triton.arguments import Call, value_of
from absa_kernels.ops.sdpa.triton.rows import Rows
from absa_kernels.ops.sdpa.triton.softmax import OWN, Softmax, Step
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_key, by_query

SPARSE, ENTROPY = tl.constexpr(kinds.SPARSE), tl.constexpr(kinds.ENTROPY)
GUIDED, DISTILLED = tl.constexpr(kinds.GUIDED), tl.constexpr(kinds.DISTILLED)
NONE, ACROSS_HEADS = tl.constexpr(kinds.NONE), tl.constexpr(kinds.ACROSS_HEADS)


class Carried(NamedTuple):
    total: tl.tensor  # [QUERIES]
    teacher: Softmax


@triton.jit
def begin(x: Call) -> Carried:
    return Carried(tl.full([x.QUERIES], 0, tl.float32), softmax.begin(x))


@triton.jit
def carry(x: Call, tile: Tile, carried: Carried, step: Step) -> Carried:
    """Moves the sum over earlier keys to the new peak, and adds the tile's terms."""
    total, teacher = carried
    e = step.exponentials
    if x.KIND == SPARSE:
        total = step.decay * step.decay * total + tl.sum(e * e, 1)
    elif x.KIND == ENTROPY:
        total = step.decay * total + _times(step.earlier, step.shift)
        total += tl.sum(_times(e, step.shifted), 1)
    elif x.KIND == GUIDED:
        total = step.decay * total + tl.sum(e * _cost(x, tile), 1)
    elif x.KIND == DISTILLED:
        teacher, taught = softmax.advance(teacher, tiles.teacher_logits(x, tile))
        total = _times(taught.decay, total) + _times(taught.earlier, taught.shift - step.shift)
        total += tl.sum(_times(taught.exponentials, taught.shifted - step.shifted), 1)
    return Carried(total, teacher)


@triton.jit
def finish(x: Call, queries: Rows, carried: Carried, student: Softmax) -> None:
    """Stores each query's penalty, and the statistics that its gradient needs."""
    total, teacher = carried
    mean = total * softmax.normaliser(student)
    if x.KIND == SPARSE:
        mean *= softmax.normaliser(student)
        value = tl.abs(1.0 - mean)
    elif x.KIND == ENTROPY:
        value = tl.log(student.total) - mean
    elif x.KIND == GUIDED:
        value = mean
    elif x.KIND == DISTILLED:
        value = total * softmax.normaliser(teacher) + tl.log(student.total) - tl.log(teacher.total)

    if x.KIND == DISTILLED:
        softmax.save(x, queries, OWN, teacher)
    else:
        softmax.store_statistic(x, queries, OWN, mean)
    value = tl.where(student.total == 0, 0.0, value)
    tl.store(x.penalties + rows.flat(queries, value_of(x.heads)), value, rows.present(queries))


@triton.jit
def gradient(x: Call, tile: Tile, weights: tl.tensor, shifted: tl.tensor) -> tl.tensor:
    """That of the tile's logits, from those of the penalties."""
    queries = tile.queries
    at = rows.flat(queries, value_of(x.heads))
    mean = by_query(x, softmax.load_statistic(x, queries, OWN))
    if x.KIND == SPARSE:
        slope = -2.0 * weights * (weights - mean)
    elif x.KIND == ENTROPY:
        slope = -_times(weights, shifted - mean)
    elif x.KIND == GUIDED:
        slope = weights * (_cost(x, tile) - mean)
    elif x.KIND == DISTILLED:
        slope = weights - softmax.recompute(x, queries, OWN, tiles.teacher_logits(x, tile))[0]
    elif x.KIND == ACROSS_HEADS:
        slope, at = weights * overlaps.slope(x, tile), rows.flat_for_all_heads(queries)
    cotangent = tl.load(x.d_penalties + at, rows.real(queries), 0.0)
    return slope * by_query(x, tl.where(softmax.attends(x, queries), cotangent, 0.0))


@triton.jit
def _times(weight: tl.tensor, value: tl.tensor) -> tl.tensor:
    """Zero where the weight is, though the value be infinite or NaN there."""
    return tl.where(weight == 0, 0.0, weight * value)


@triton.jit
def _cost(x: Call, tile: Tile) -> tl.tensor:
    """1 − exp(−distance²). That cancels near zero, where its series takes over."""
    key, query = _positions(x.key_positions, tile.keys), _positions(x.query_positions, tile.queries)
    distance = by_key(x, key) - by_query(x, query)
    square = distance * distance
    series = 1.0 + square * (-1 / 2 + square * (1 / 6 + square * (-1 / 24 + square * (1 / 120))))
    return tl.where(square < 0.125, square * series, 1.0 - tl.exp(-square))


@triton.jit
def _positions(positions: tl.tensor, of: Rows) -> tl.tensor:
    return tl.load(positions + rows.flat_for_all_heads(of), rows.real(of), 0.0)
