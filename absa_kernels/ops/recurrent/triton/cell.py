"""The gate arithmetic of the LSTM and the GRU, which is all that the kernels know of either.

Tiles are float32, and their last axis has four slots, which `gate` numbers. States have that axis
too, with a size of 1. CELL is the cell's name:

- The LSTM's slots are the gates i, f, g and o.
- The GRU's slots are r, z and n, and the fourth keeps n's recurrent term for backward.
  It has no cell state, so `c` carries its h, which then stays in float32 from step to step.
"""

import triton
import triton.language as tl

from absa_kernels.backends.triton.numerics import sigmoid, tanh


@triton.jit
def cell_forward(
    projected: tl.tensor,  # the input's term of each gate
    recurrent: tl.tensor,  # the state's term
    gate: tl.tensor,
    c: tl.tensor,
    CELL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The activations, h and c of one step."""
    total = projected + recurrent
    if CELL == "lstm":
        activations = tl.where(gate == 2, tanh(total), sigmoid(total))
        i, f, g, o = _split(activations, gate)
        c = f * c + i * g
        h = o * tanh(c)
    else:
        gates = sigmoid(total)
        r, z, recurrent_n = _slot(gates, gate, 0), _slot(gates, gate, 1), _slot(recurrent, gate, 2)
        n = tanh(_slot(projected, gate, 2) + r * recurrent_n)
        activations = _join(r, z, n, recurrent_n, gate)
        c = n + z * (c - n)
        h = c
    return activations, h, c


@triton.jit
def cell_backward(
    activations: tl.tensor,
    gate: tl.tensor,
    c_before: tl.tensor,
    c: tl.tensor,
    d_h: tl.tensor,
    d_c: tl.tensor,
    CELL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The gradients of `projected`, `recurrent` and `c_before`, and h, which was not kept."""
    slope = (1.0 - activations) * tl.where(gate == 2, 1.0 + activations, activations)
    if CELL == "lstm":
        i, f, g, o = _split(activations, gate)
        squashed = tanh(c)
        d_c += d_h * o * (1.0 - squashed * squashed)
        factor = tl.where(gate == 0, g, tl.where(gate == 1, c_before, i))
        d_projected = tl.where(gate == 3, d_h * squashed, d_c * factor) * slope
        d_recurrent, d_c, h = d_projected, d_c * f, o * squashed
    else:
        r, z, n, recurrent_n = _split(activations, gate)
        d_c += d_h
        d_n = d_c * (1.0 - z)
        d_r = d_n * (1.0 - n) * (1.0 + n) * recurrent_n
        d_projected = tl.where(
            gate < 3, _join(d_r, d_c * (c_before - n), d_n, d_n, gate) * slope, 0
        )
        d_recurrent, d_c, h = tl.where(gate == 2, r * d_projected, d_projected), d_c * z, c
    return d_projected, d_recurrent, d_c, h


@triton.jit
def _slot(tile: tl.tensor, gate: tl.tensor, INDEX: tl.constexpr) -> tl.tensor:
    """By a sum, which is a shuffle. `tl.split` would have the whole tile change its layout."""
    return tl.sum(tl.where(gate == INDEX, tile, 0.0), -1, keep_dims=True)


@triton.jit
def _split(tile: tl.tensor, gate: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    return _slot(tile, gate, 0), _slot(tile, gate, 1), _slot(tile, gate, 2), _slot(tile, gate, 3)


@triton.jit
def _join(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, gate: tl.tensor) -> tl.tensor:
    return tl.where(gate < 2, tl.where(gate == 0, a, b), tl.where(gate == 2, c, d))
