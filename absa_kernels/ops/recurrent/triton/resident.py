"""The recurrence of a narrow LSTM, in one launch each way.

A program takes one sentence in one direction, and keeps that direction's weights in its registers
from the first step to the last. Each thread has one gate of one unit, and sums over its weights
with no shuffles. What a step reads is loaded a step ahead, so that no step waits for memory.

The arguments are those of `Forward` and `Backward`. UNITS is H rounded up to a power of two.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import load_in_order, only_if, store, store_in_order
from absa_kernels.backends.triton.sentences import clear_padding, locate
from absa_kernels.ops.recurrent.triton.cell import (
    cell_backward,
    cell_forward,
    load_or_zero,
    own_weights,
    row_of,
)


@kernel
def resident_forward(
    gates: tl.tensor,
    weight_hh: tl.tensor,
    weight_hh_reverse: tl.tensor,
    h0: tl.tensor,
    c0: tl.tensor,
    output: tl.tensor,
    h_n: tl.tensor,
    c_n: tl.tensor,
    activations: tl.tensor,
    cells: tl.tensor,
    lengths: tl.tensor,
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,  # L or N
    RAGGED: tl.constexpr,
    DIRS: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    sentence, direction = tl.program_id(0), tl.program_id(1)
    span = locate(sentence, sentences, lengths, extent, longest, RAGGED)
    if direction == 0:
        clear_padding(output, span, DIRS * H)

    unit, gate = tl.arange(0, UNITS)[:, None], tl.arange(0, 4)[None, :]
    column, real = gate * H + unit, unit < H
    weight_hh = own_weights(weight_hh, weight_hh_reverse, direction)
    weights = _weights(weight_hh, 1, H, H, UNITS)  # [from, to, gate]
    state = (direction.to(tl.int64) * sentences + sentence) * H + unit
    h, c = load_or_zero(h0, state, real), load_or_zero(c0, state, real)

    row = row_of(span, 0, direction, DIRS)
    ahead = load_in_order(gates + row * 4 * H + column, only_if(span.length > 0, real))
    for step in range(span.length):
        projected = ahead.to(tl.float32)
        following = row_of(span, step + 1, direction, DIRS)
        more = only_if(step + 1 < span.length, real)
        ahead = load_in_order(gates + following * 4 * H + column, more)

        activated, h, c = cell_forward(projected + tl.sum(weights * h[:, :, None], 0), gate, c)
        h = tl.where(real, h, 0.0)  # a spare unit would turn 0 · inf into NaN, and spread it
        store_in_order(output + row * H + column, h, real & (gate == 0))
        if activations is not None:
            tl.debug_barrier()  # they may overwrite the gates
            store_in_order(activations + row * 4 * H + column, activated, real)
            store_in_order(cells + row * H + column, c, real & (gate == 0))
        row = following

    store(h_n + state, h, real)
    store(c_n + state, c, real)


@kernel
def resident_backward(
    weight_hh: tl.tensor,
    weight_hh_reverse: tl.tensor,
    h0: tl.tensor,
    c0: tl.tensor,
    activations: tl.tensor,
    cells: tl.tensor,
    d_output: tl.tensor,
    d_h_n: tl.tensor,
    d_c_n: tl.tensor,
    d_gates: tl.tensor,
    previous: tl.tensor,
    d_h0: tl.tensor,
    d_c0: tl.tensor,
    lengths: tl.tensor,
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,
    RAGGED: tl.constexpr,
    DIRS: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    sentence, direction = tl.program_id(0), tl.program_id(1)
    span = locate(sentence, sentences, lengths, extent, longest, RAGGED)
    if direction == 0:
        clear_padding(d_gates, span, DIRS * 4 * H)
        clear_padding(previous, span, DIRS * H)

    unit, gate = tl.arange(0, UNITS)[:, None], tl.arange(0, 4)[None, :]
    column, real = gate * H + unit, unit < H
    weight_hh = own_weights(weight_hh, weight_hh_reverse, direction)
    weights = _weights(weight_hh, H, 1, H, UNITS)  # [to, from, gate]
    state = (direction.to(tl.int64) * sentences + sentence) * H + unit
    d_h, d_c = load_or_zero(d_h_n, state, real), load_or_zero(d_c_n, state, real)
    c_first = load_or_zero(c0, state, real)

    live = only_if(span.length > 0, real)
    first = row_of(span, 0, direction, DIRS)
    store(previous + first * H + unit, load_or_zero(h0, state, live), live)
    row = row_of(span, span.length - 1, direction, DIRS)
    back = tl.where(direction == 0, -DIRS, DIRS)  # from a step's row to that of the step before
    c = tl.load(cells + row * H + unit, live, 0.0)
    ahead = _saved(activations, cells, d_output, row, back, span.length - 1, H, UNITS)
    for done in range(span.length):
        step = span.length - 1 - done
        activated, c_before, d_out = ahead
        ahead = _saved(activations, cells, d_output, row + back, back, step - 1, H, UNITS)

        c_before = tl.where(step > 0, c_before, c_first)
        d_step, d_c, h = cell_backward(activated, gate, c_before, c, d_h + d_out, d_c)
        d_h = tl.sum(tl.sum(weights * d_step[:, None, :], 0), 1, keep_dims=True)
        store_in_order(d_gates + row * 4 * H + column, d_step, real)
        once = only_if(done > 0, real & (gate == 0))
        store_in_order(previous + (row - back) * H + column, h, once)
        c = c_before
        row += back

    if d_h0 is not None:
        store(d_h0 + state, d_h, real)
        store(d_c0 + state, d_c, real)


@triton.jit
def _weights(
    weight_hh: tl.tensor,
    SUMMED_STRIDE: tl.constexpr,
    KEPT_STRIDE: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> tl.tensor:
    """One direction's weights as `[summed unit, kept unit, gate]`, in float32."""
    summed, kept = tl.arange(0, UNITS)[:, None, None], tl.arange(0, UNITS)[None, :, None]
    at = summed * SUMMED_STRIDE + kept * KEPT_STRIDE + tl.arange(0, 4)[None, None, :] * H * H
    return load_in_order(weight_hh + at, (summed < H) & (kept < H)).to(tl.float32)


@triton.jit
def _saved(
    activations: tl.tensor,
    cells: tl.tensor,
    d_output: tl.tensor,
    row: tl.tensor,
    back: tl.tensor,
    step: tl.tensor,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A step's activations, the c that it started from, and its output's gradient."""
    unit, gate = tl.arange(0, UNITS)[:, None], tl.arange(0, 4)[None, :]
    live = only_if(step >= 0, unit < H)
    return (
        load_in_order(activations + (row * 4 + gate) * H + unit, live),
        tl.load(cells + (row + back) * H + unit, only_if(step > 0, live), 0.0),
        load_or_zero(d_output, row * H + unit, live),
    )
