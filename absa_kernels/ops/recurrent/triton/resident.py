"""The recurrence of a narrow layer, in one launch each way.

A program takes one sentence in one direction, and keeps that direction's weights in its registers
from the first step to the last. Each thread has one gate of one unit, and sums over its weights
with no shuffles. What a step reads is loaded a step ahead, so that no step waits for memory.

The arguments are those of `Forward` and `Backward`. UNITS is H rounded up to a power of two.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import load_in_order, only_if, store, store_in_order
from absa_kernels.ops.recurrent.triton.cell import cell_backward, cell_forward
from absa_kernels.ops.recurrent.triton.steps import (
    clear_padding,
    find,
    load_or_zero,
    of_direction,
    restarts,
    row_of,
    store_state,
    store_state_gradient,
)


@kernel
def resident_forward(
    resets: tl.tensor,
    gates: tl.tensor,
    weight_hh: tl.tensor,
    weight_hh_reverse: tl.tensor,
    bias_ih: tl.tensor,
    bias_ih_reverse: tl.tensor,
    bias_hh: tl.tensor,
    bias_hh_reverse: tl.tensor,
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
    LAYOUT: tl.constexpr,
    DIRS: tl.constexpr,
    CELL: tl.constexpr,
    GATES: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    sentence, direction = tl.program_id(0), tl.program_id(1)
    span = find(sentence, sentences, lengths, extent, longest, LAYOUT)
    if direction == 0:
        clear_padding(output, span, DIRS * H)

    unit, gate = tl.arange(0, UNITS)[:, None], tl.arange(0, 4)[None, :]
    column, real, gated = gate * H + unit, unit < H, (unit < H) & (gate < GATES)
    weight_hh = of_direction(weight_hh, weight_hh_reverse, direction)
    weights = _weights(weight_hh, 1, H, GATES, H, UNITS)  # [from, to, gate]
    if bias_ih is not None:
        bias_ih = of_direction(bias_ih, bias_ih_reverse, direction)
        input_bias = load_in_order(bias_ih + column, gated).to(tl.float32)
    if bias_hh is not None:
        bias_hh = of_direction(bias_hh, bias_hh_reverse, direction)
        bias = load_in_order(bias_hh + column, gated).to(tl.float32)
    state = (direction.to(tl.int64) * sentences + sentence) * H + unit
    h, c = load_or_zero(h0, state, real), load_or_zero(c0, state, real)

    row = row_of(span, 0, direction, DIRS)
    ahead = load_in_order(gates + row * GATES * H + column, only_if(span.length > 0, gated))
    if resets is not None:
        restart = restarts(resets, span, 0, direction)
    for step in range(span.length):
        if resets is not None:
            h, c = tl.where(restart, 0.0, h), tl.where(restart, 0.0, c)
            restart = restarts(resets, span, step + 1, direction)
        projected = ahead.to(tl.float32)
        if bias_ih is not None:
            projected += input_bias
        following = row_of(span, step + 1, direction, DIRS)
        more = only_if(step + 1 < span.length, gated)
        ahead = load_in_order(gates + following * GATES * H + column, more)

        recurrent = tl.sum(weights * h[:, :, None], 0)
        if bias_hh is not None:
            recurrent += bias
        activated, h, c = cell_forward(projected, recurrent, gate, c, CELL)
        h = tl.where(real, h, 0.0)  # a spare unit would turn 0 · inf into NaN, and spread it
        store_in_order(output + row * H + column, h, real & (gate == 0))
        if activations is not None:
            tl.debug_barrier()  # they may overwrite the gates
            store_in_order(activations + row * 4 * H + column, activated, real)
            store_in_order(cells + row * H + column, c, real & (gate == 0))
        row = following

    store_state(h_n, c_n, state, h, c, real)


@kernel
def resident_backward(
    resets: tl.tensor,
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
    d_recurrent: tl.tensor,
    previous: tl.tensor,
    d_h0: tl.tensor,
    d_c0: tl.tensor,
    lengths: tl.tensor,
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,
    LAYOUT: tl.constexpr,
    DIRS: tl.constexpr,
    CELL: tl.constexpr,
    GATES: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    sentence, direction = tl.program_id(0), tl.program_id(1)
    span = find(sentence, sentences, lengths, extent, longest, LAYOUT)
    if direction == 0:
        clear_padding(d_gates, span, DIRS * GATES * H)
        if d_recurrent is not None:
            clear_padding(d_recurrent, span, DIRS * GATES * H)
        clear_padding(previous, span, DIRS * H)

    unit, gate = tl.arange(0, UNITS)[:, None], tl.arange(0, 4)[None, :]
    column, real, gated = gate * H + unit, unit < H, (unit < H) & (gate < GATES)
    weight_hh = of_direction(weight_hh, weight_hh_reverse, direction)
    weights = _weights(weight_hh, H, 1, GATES, H, UNITS)  # [to, from, gate]
    state = (direction.to(tl.int64) * sentences + sentence) * H + unit
    d_h, d_c = load_or_zero(d_h_n, state, real), load_or_zero(d_c_n, state, real)
    c_first = load_or_zero(c0, state, real)

    live = only_if(span.length > 0, real)
    first = row_of(span, 0, direction, DIRS)
    h_first = load_or_zero(h0, state, live)
    if resets is not None:
        h_first = tl.where(restarts(resets, span, 0, direction), 0.0, h_first)
        restart_after = restarts(resets, span, span.length, direction)
        restart = restarts(resets, span, span.length - 1, direction)
    store(previous + first * H + unit, h_first, live)
    row = row_of(span, span.length - 1, direction, DIRS)
    back = tl.where(direction == 0, -DIRS, DIRS) * span.pitch  # to the row of the step before
    c = tl.load(cells + row * H + unit, live, 0.0)
    ahead = _saved(activations, cells, d_output, row, back, span.length - 1, H, UNITS)
    for done in range(span.length):
        step = span.length - 1 - done
        activated, c_before, d_out = ahead
        ahead = _saved(activations, cells, d_output, row + back, back, step - 1, H, UNITS)

        c_before = tl.where(step > 0, c_before, c_first)
        c_start = c_before if resets is None else tl.where(restart, 0.0, c_before)
        d_step, d_state, d_c, h = cell_backward(activated, gate, c_start, c, d_h + d_out, d_c, CELL)
        d_h = tl.sum(tl.sum(weights * d_state[:, None, :], 0), 1, keep_dims=True)
        if resets is not None:
            d_h, d_c = tl.where(restart, 0.0, d_h), tl.where(restart, 0.0, d_c)
            h = tl.where(restart_after, 0.0, h)
            restart_after, restart = restart, restarts(resets, span, step - 1, direction)

        store_in_order(d_gates + row * GATES * H + column, d_step, gated)
        if d_recurrent is not None:
            store_in_order(d_recurrent + row * GATES * H + column, d_state, gated)
        once = only_if(done > 0, real & (gate == 0))
        store_in_order(previous + (row - back) * H + column, h, once)
        c = c_before
        row += back

    if d_h0 is not None:
        store_state_gradient(d_h0, d_c0, state, d_h, d_c, real)


@triton.jit
def _weights(
    weight_hh: tl.tensor,
    SUMMED_STRIDE: tl.constexpr,
    KEPT_STRIDE: tl.constexpr,
    GATES: tl.constexpr,
    H: tl.constexpr,
    UNITS: tl.constexpr,
) -> tl.tensor:
    """One direction's weights as `[summed unit, kept unit, gate]`, in float32."""
    summed, kept = tl.arange(0, UNITS)[:, None, None], tl.arange(0, UNITS)[None, :, None]
    gate = tl.arange(0, 4)[None, None, :]
    at = summed * SUMMED_STRIDE + kept * KEPT_STRIDE + gate * H * H
    return load_in_order(weight_hh + at, (summed < H) & (kept < H) & (gate < GATES)).to(tl.float32)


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
