"""Where a step of the recurrence finds its rows, its weights and its state."""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton.numerics import store
from absa_kernels.backends.triton.sentences import locate


class Tokens(NamedTuple):
    """A `Span` whose rows, and whose rows of padding, lie `pitch` apart."""

    start: tl.tensor
    length: tl.tensor
    padding_start: tl.tensor
    padding: tl.tensor
    pitch: tl.tensor


@triton.jit
def find(
    sentence: tl.tensor,
    sentences: tl.tensor,
    lengths: tl.tensor,
    extent: tl.tensor,
    longest: tl.tensor,
    LAYOUT: tl.constexpr,  # "ragged", "batch-first" or "time-major"
) -> Tokens:
    """`locate`, for any layout."""
    span = locate(sentence, sentences, lengths, extent, longest, LAYOUT == "ragged")
    if LAYOUT == "time-major":
        start, pitch = sentence.to(tl.int64), sentences.to(tl.int64)
        padding_start = start + span.length * pitch
    else:
        start, padding_start, pitch = span.start, span.padding_start, tl.full([], 1, tl.int64)
    return Tokens(start, span.length, padding_start, span.padding, pitch)


@triton.jit
def clear_padding(rows: tl.tensor, span: Tokens, width: tl.tensor) -> None:
    """Zeroes one sentence's padding in `rows [R, width]`."""
    for first_row in range(0, span.padding, 8):
        row = first_row + tl.arange(0, 8)[:, None]
        at = (span.padding_start + row * span.pitch) * width
        for first in range(0, width, 128):
            column = first + tl.arange(0, 128)[None, :]
            tl.store(rows + at + column, 0.0, (row < span.padding) & (column < width))


@triton.jit
def row_of(span: Tokens, step: tl.tensor, direction: tl.tensor, DIRS: tl.constexpr) -> tl.tensor:
    """The row of `[R·dirs, ...]` for a step. In reverse, step 0 is the sentence's last token."""
    token = tl.where(direction == 0, step, span.length - 1 - step)
    return (span.start + token * span.pitch) * DIRS + direction


@triton.jit
def restarts(resets: tl.tensor, span: Tokens, step: tl.tensor, direction: tl.tensor) -> tl.tensor:
    """Whether the state is zeroed before a step. It is false outside the sentence.

    A reset cuts the sentence before its token, so in reverse it comes after that token's step.
    """
    token = tl.where(direction == 0, step, span.length - step)
    real = tl.where(step < direction, span.length, step) < span.length  # direction ≤ step < length
    return tl.load(resets + span.start + token * span.pitch, real, 0) != 0


@triton.jit
def of_direction(forward: tl.tensor, reverse: tl.tensor, direction: tl.tensor) -> tl.tensor:
    """The pointer to this direction's weights."""
    if reverse is not None:
        forward = tl.where(direction == 0, forward, reverse)
    return forward


@triton.jit
def load_or_zero(base: tl.tensor, offsets: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """In float32; zero where masked, and everywhere if `base` is None."""
    if base is None:
        found = tl.full(offsets.shape, 0, tl.float32)
    else:
        found = tl.load(base + offsets, mask, 0.0).to(tl.float32)
    return found


@triton.jit
def store_state(
    h_n: tl.tensor, c_n: tl.tensor, at: tl.tensor, h: tl.tensor, c: tl.tensor, mask: tl.tensor
) -> None:
    store(h_n + at, h, mask)
    if c_n is not None:
        store(c_n + at, c, mask)


@triton.jit
def store_state_gradient(
    d_h0: tl.tensor, d_c0: tl.tensor, at: tl.tensor, d_h: tl.tensor, d_c: tl.tensor, mask: tl.tensor
) -> None:
    """A cell without a state of its own began with `c` equal to h0, so h0 gets both gradients."""
    if d_c0 is None:
        d_h += d_c
    store_state(d_h0, d_c0, at, d_h, d_c, mask)
