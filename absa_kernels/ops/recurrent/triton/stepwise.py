"""The recurrence of a wide layer: one launch for each step, with product and cell fused.

A program takes a tile of sentences and hidden units in one direction. It needs every unit of the
step before, and the end of a launch is what makes those visible.

Tiles are `[sentence, unit, gate]`, and the arguments are those of `Forward` and `Backward`.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import any_of, dot, store
from absa_kernels.ops.recurrent.triton.cell import cell_backward, cell_forward
from absa_kernels.ops.recurrent.triton.steps import (
    Tokens,
    find,
    load_or_zero,
    of_direction,
    restarts,
    row_of,
    store_state,
    store_state_gradient,
)

SENTENCES = tl.constexpr(16)  # in a tile
UNITS = tl.constexpr(16)


@kernel
def stepwise_forward(
    carried: tl.tensor,  # [dirs, B, H] float32: c, from one launch to the next
    resets: tl.tensor,
    gates: tl.tensor,
    packed: tl.tensor,  # [dirs, H, H, 4]: weight_hh as [direction, from, to, gate]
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
    step: tl.tensor,
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,  # L or N
    LAYOUT: tl.constexpr,
    DIRS: tl.constexpr,
    CELL: tl.constexpr,
    GATES: tl.constexpr,
    H: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    sentence = tl.program_id(0) * SENTENCES + tl.arange(0, SENTENCES)
    unit = tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :, None]
    direction, gate = tl.program_id(2), tl.arange(0, 4)[None, None, :]
    span = find(sentence, sentences, lengths, extent, longest, LAYOUT)
    length = span.length[:, None, None]
    state_row = direction.to(tl.int64) * sentences + sentence
    state = state_row[:, None, None] * H + unit
    own = (sentence < sentences)[:, None, None] & (unit < H)

    if step == 0:
        _clear_padding(output, span, direction, unit, unit < H, DIRS, H)
        empty = own & (length == 0)
        h_first, c_first = load_or_zero(h0, state, empty), load_or_zero(c0, state, empty)
        store_state(h_n, c_n, state, h_first, c_first, empty)

    running = step < span.length
    if any_of(running, 0):
        live = own & (step < length)
        row = row_of(span, step, direction, DIRS)[:, None, None]
        at = row * H + unit
        projected = load_or_zero(gates, (row * GATES + gate) * H + unit, live & (gate < GATES))
        if bias_ih is not None:
            bias_ih = of_direction(bias_ih, bias_ih_reverse, direction)
            projected += load_or_zero(bias_ih, gate * H + unit, (unit < H) & (gate < GATES))

        packed += direction.to(tl.int64) * H * H * 4
        column = tl.program_id(1) * UNITS * 4 + tl.arange(0, UNITS * 4)
        total = tl.full([SENTENCES, UNITS * 4], 0, tl.float32)
        c = tl.load(carried + state, live, 0.0) if step > 0 else load_or_zero(c0, state, live)
        if resets is not None:
            restart = restarts(resets, span, step, direction)
            c, running = tl.where(restart[:, None, None], 0.0, c), running & ~restart
        # One product for both cases: each would get shared memory of its own.
        before = output + row_of(span, step - 1, direction, DIRS) * H
        if h0 is not None:
            before = tl.where(step > 0, before, h0 + state_row * H)
        if h0 is not None or step > 0:
            total = _product(total, before, running, packed, column, H, 4 * H, PRECISION)
        total = tl.reshape(total, [SENTENCES, UNITS, 4])
        if bias_hh is not None:
            bias_hh = of_direction(bias_hh, bias_hh_reverse, direction)
            total += load_or_zero(bias_hh, gate * H + unit, (unit < H) & (gate < GATES))
        activated, h, c = cell_forward(projected, total, gate, c, CELL)

        tl.debug_barrier()  # c is updated in place, and the activations may overwrite the gates
        tl.store(carried + state, c, live)
        store(output + at, h, live)
        if activations is not None:
            tl.store(activations + (row * 4 + gate) * H + unit, activated, live)
            tl.store(cells + at, c, live)
        store_state(h_n, c_n, state, h, c, own & (step + 1 == length))


@kernel
def stepwise_backward(
    carried: tl.tensor,  # [dirs, B, H] float32: d_c, from one launch to the next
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
    step: tl.tensor,  # counts down; -1 finds the gradient of the initial state
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,
    LAYOUT: tl.constexpr,
    DIRS: tl.constexpr,
    CELL: tl.constexpr,
    GATES: tl.constexpr,
    H: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    sentence = tl.program_id(0) * SENTENCES + tl.arange(0, SENTENCES)
    column = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    unit, direction, gate = column[None, :, None], tl.program_id(2), tl.arange(0, 4)[None, None, :]
    span = find(sentence, sentences, lengths, extent, longest, LAYOUT)
    length = span.length[:, None, None]
    state = (direction.to(tl.int64) * sentences + sentence)[:, None, None] * H + unit
    own = (sentence < sentences)[:, None, None] & (unit < H)

    if step == 0:
        gated = (unit < H) & (gate < GATES)
        _clear_padding(d_gates, span, direction, gate * H + unit, gated, DIRS, GATES * H)
        if d_recurrent is not None:
            _clear_padding(d_recurrent, span, direction, gate * H + unit, gated, DIRS, GATES * H)
        _clear_padding(previous, span, direction, unit, unit < H, DIRS, H)

    # The state's gradient comes from the following step, or at a sentence's end from h_n and c_n.
    inner, last = own & (step + 1 < length), own & (step + 1 == length)
    continues, following = step + 1 < span.length, row_of(span, step + 1, direction, DIRS)
    if resets is not None:
        continues &= ~restarts(resets, span, step + 1, direction)
    linked = own & continues[:, None, None]
    d_c = tl.load(carried + state, linked, 0.0) + load_or_zero(d_c_n, state, last)
    d_h = load_or_zero(d_h_n, state, last)
    if any_of(continues, 0):
        weight_hh = of_direction(weight_hh, weight_hh_reverse, direction)
        d_next = (d_gates if d_recurrent is None else d_recurrent) + following * GATES * H
        through = tl.full([SENTENCES, UNITS], 0, tl.float32)
        through = _product(through, d_next, continues, weight_hh, column, GATES * H, H, PRECISION)
        d_h = tl.where(linked, through[:, :, None], d_h)

    if step >= 0:
        live = inner | last
        row = row_of(span, step, direction, DIRS)[:, None, None]
        at, at_gates = row * H + unit, (row * GATES + gate) * H + unit
        carries = live  # whether the step began with the state before it, and not with zeros
        if resets is not None:
            carries &= ~restarts(resets, span, step, direction)[:, None, None]
        if step > 0:
            before = row_of(span, step - 1, direction, DIRS)[:, None, None]
            c_before = tl.load(cells + before * H + unit, carries, 0.0)
        else:
            c_before = load_or_zero(c0, state, carries)
            store(previous + at, load_or_zero(h0, state, carries), live)
        activated = tl.load(activations + (row * 4 + gate) * H + unit, live, 0.0)
        c = tl.load(cells + at, live, 0.0)
        d_h += load_or_zero(d_output, at, live)
        d_step, d_state, d_c, h = cell_backward(activated, gate, c_before, c, d_h, d_c, CELL)

        tl.debug_barrier()  # d_c is updated in place
        tl.store(carried + state, d_c, live)
        store(d_gates + at_gates, d_step, live & (gate < GATES))
        if d_recurrent is not None:
            store(d_recurrent + at_gates, d_state, live & (gate < GATES))
        if resets is not None:
            h = tl.where(linked, h, 0.0)
        store(previous + following[:, None, None] * H + unit, h, inner)
    elif d_h0 is not None:
        store_state_gradient(d_h0, d_c0, state, d_h, d_c, own)


@triton.jit
def _product(
    total: tl.tensor,
    rows: tl.tensor,  # a pointer for each sentence, to INNER elements
    real: tl.tensor,
    matrix: tl.tensor,  # [INNER, OUTER]
    column: tl.tensor,
    INNER: tl.constexpr,
    OUTER: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """`total + rows @ matrix[:, column]`. Both are from earlier launches, so it can load ahead."""
    # A float32 product is unrolled over DEPTH, and at twice this it would spill its registers.
    DEPTH: tl.constexpr = 64 if INNER > OUTER else 32  # backward's tile is a quarter as wide
    across, down = tl.arange(0, DEPTH)[None, :], tl.arange(0, DEPTH)[:, None]
    left, right = rows[:, None] + across, matrix + down * OUTER + column[None, :]
    real_left, real_right = real[:, None], (column < OUTER)[None, :]
    for first in tl.range(0, INNER, DEPTH, num_stages=5):
        a = tl.load(left, real_left & (across < INNER - first), 0.0)
        b = tl.load(right, real_right & (down < INNER - first), 0.0)
        total = dot(a, b, total, PRECISION)
        left += DEPTH
        right += DEPTH * OUTER
    return total


@triton.jit
def _clear_padding(
    rows: tl.tensor,  # [R, dirs, WIDTH]
    span: Tokens,
    direction: tl.tensor,
    column: tl.tensor,
    real: tl.tensor,  # which of the columns exist
    DIRS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Zeroes this program's columns in the padding of its sentences."""
    pointers = rows + (span.padding_start[:, None, None] * DIRS + direction) * WIDTH + column
    count = tl.where(real, span.padding[:, None, None], 0)
    for index in range(tl.max(span.padding, 0)):
        tl.store(pointers, 0.0, index < count)
        pointers += span.pitch * DIRS * WIDTH
