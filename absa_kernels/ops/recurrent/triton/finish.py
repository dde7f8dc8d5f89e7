"""What is left of backward after the recurrence: the biases' gradients, and the real input.

The first programs each add up a few columns of the gates' gradients. The others each copy one
sentence. The arguments are those of `Backward`.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import store
from absa_kernels.ops.recurrent.triton.steps import clear_padding, find

COLUMNS = tl.constexpr(16)  # in a tile
_ROWS = tl.constexpr(512)


@kernel
def finish_backward(
    d_gates: tl.tensor,
    d_recurrent: tl.tensor,
    input: tl.tensor,
    real_input: tl.tensor,
    d_bias_ih: tl.tensor,
    d_bias_ih_reverse: tl.tensor,
    d_bias_hh: tl.tensor,
    d_bias_hh_reverse: tl.tensor,
    lengths: tl.tensor,
    longest: tl.tensor,
    sentences: tl.tensor,
    extent: tl.tensor,  # L or N
    size: tl.tensor,  # the input's width
    LAYOUT: tl.constexpr,
    DIRS: tl.constexpr,
    BIAS: tl.constexpr,  # G·H
) -> None:
    TILES: tl.constexpr = (BIAS + COLUMNS - 1) // COLUMNS
    program = tl.program_id(0)
    if program < DIRS * TILES:
        direction, column = program // TILES, program % TILES * COLUMNS + tl.arange(0, COLUMNS)
        rows = extent.to(tl.int64) if LAYOUT == "ragged" else extent.to(tl.int64) * sentences
        total = _add_rows(d_gates, rows, direction, column, DIRS, BIAS)
        _store_bias(d_bias_ih, d_bias_ih_reverse, direction, column, total, BIAS)
        if d_recurrent is not None:
            total = _add_rows(d_recurrent, rows, direction, column, DIRS, BIAS)
        _store_bias(d_bias_hh, d_bias_hh_reverse, direction, column, total, BIAS)
    elif input is not None:
        span = find(program - DIRS * TILES, sentences, lengths, extent, longest, LAYOUT)
        for first_token in range(0, span.length, 32):
            token = first_token + tl.arange(0, 32)[:, None]
            for first in range(0, size, 128):
                feature = first + tl.arange(0, 128)[None, :]
                at = (span.start + token * span.pitch) * size + feature
                real = (token < span.length) & (feature < size)
                tl.store(real_input + at, tl.load(input + at, real, 0.0), real)
        clear_padding(real_input, span, size)


@triton.jit
def _add_rows(
    gradients: tl.tensor,  # [R, dirs, BIAS]; zero on padding
    rows: tl.tensor,
    direction: tl.tensor,
    column: tl.tensor,
    DIRS: tl.constexpr,
    BIAS: tl.constexpr,
) -> tl.tensor:
    total = tl.full([_ROWS, COLUMNS], 0, tl.float32)
    for first in range(0, rows, _ROWS):
        row = first + tl.arange(0, _ROWS).to(tl.int64)[:, None]
        at = (row * DIRS + direction) * BIAS + column[None, :]
        total += tl.load(gradients + at, (row < rows) & (column < BIAS)[None, :], 0.0).to(
            tl.float32
        )
    return tl.sum(total, 0)


@triton.jit
def _store_bias(
    forward: tl.tensor,
    reverse: tl.tensor,
    direction: tl.tensor,
    column: tl.tensor,
    total: tl.tensor,
    BIAS: tl.constexpr,
) -> None:
    if forward is not None:
        store(forward + column, total, column < tl.where(direction == 0, BIAS, 0))
    if reverse is not None:
        store(reverse + column, total, column < tl.where(direction == 1, BIAS, 0))
