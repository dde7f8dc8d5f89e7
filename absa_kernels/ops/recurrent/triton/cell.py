"""The LSTM cell, on float32 tiles whose last axis holds the four gates: i, f, g, o.

`gate` is the index along that axis. States have the axis too, with a size of 1.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.numerics import sigmoid, tanh
from absa_kernels.backends.triton.sentences import Span


@triton.jit
def row_of(span: Span, step: tl.tensor, direction: tl.tensor, DIRS: tl.constexpr) -> tl.tensor:
    """The row of `[R·dirs, ...]` for a step. In reverse, step 0 is the sentence's last token."""
    return (span.start + tl.where(direction == 0, step, span.length - 1 - step)) * DIRS + direction


@triton.jit
def own_weights(weight_hh: tl.tensor, reverse: tl.tensor, direction: tl.tensor) -> tl.tensor:
    if reverse is not None:
        weight_hh = tl.where(direction == 0, weight_hh, reverse)
    return weight_hh


@triton.jit
def load_or_zero(base: tl.tensor, offsets: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """In float32; zero where masked, and everywhere if `base` is None."""
    if base is None:
        found = tl.full(offsets.shape, 0, tl.float32)
    else:
        found = tl.load(base + offsets, mask, 0.0).to(tl.float32)
    return found


@triton.jit
def cell_forward(
    gates: tl.tensor, gate: tl.tensor, c: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The activations, h and c of one step."""
    activations = tl.where(gate == 2, tanh(gates), sigmoid(gates))
    i, f, g, o = _split(activations, gate)
    c = f * c + i * g
    return activations, o * tanh(c), c


@triton.jit
def cell_backward(
    activations: tl.tensor,
    gate: tl.tensor,
    c_before: tl.tensor,
    c: tl.tensor,
    d_h: tl.tensor,
    d_c: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The gradients of the gates and of `c_before`, and the step's h, which was not kept."""
    i, f, g, o = _split(activations, gate)
    squashed = tanh(c)
    d_c += d_h * o * (1.0 - squashed * squashed)
    factor = tl.where(gate == 0, g, tl.where(gate == 1, c_before, i))
    d_activations = tl.where(gate == 3, d_h * squashed, d_c * factor)
    slope = (1.0 - activations) * tl.where(gate == 2, 1.0 + activations, activations)
    return d_activations * slope, d_c * f, o * squashed


@triton.jit
def _split(gates: tl.tensor, gate: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """By sums, which are shuffles. `tl.split` would have the whole tile change its layout."""
    return (
        tl.sum(tl.where(gate == 0, gates, 0.0), -1, keep_dims=True),
        tl.sum(tl.where(gate == 1, gates, 0.0), -1, keep_dims=True),
        tl.sum(tl.where(gate == 2, gates, 0.0), -1, keep_dims=True),
        tl.sum(tl.where(gate == 3, gates, 0.0), -1, keep_dims=True),
    )
