"""The gate of a highway layer, element by element over `size` of `[N, D]`."""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import sigmoid, tanh

BLOCK = tl.constexpr(1024)


@kernel
def highway_forward(
    input: tl.tensor,
    products: tl.tensor,  # [N, 2D]
    shift: tl.tensor,
    gate_bias: tl.tensor,
    scale: tl.tensor,
    activations: tl.tensor,
    output: tl.tensor,
    size: tl.tensor,
    D: tl.constexpr,
) -> None:
    at, paired, real = _elements(size, D)
    rewritten = tanh(tl.load(products + paired, real, 0.0) + tl.load(shift + at, real, 0.0))
    gate = sigmoid(tl.load(products + paired + D, real, 0.0) + tl.load(gate_bias + at % D))
    x, factor = tl.load(input + at, real, 0.0), tl.load(scale + at // D, real, 0.0)
    tl.store(activations + paired, rewritten, real)
    tl.store(activations + paired + D, gate, real)
    tl.store(output + at, factor * (gate * rewritten + (1 - gate) * x), real)


@kernel
def highway_backward(
    input: tl.tensor,
    activations: tl.tensor,
    scale: tl.tensor,
    d_output: tl.tensor,
    d_input: tl.tensor,  # only what passes the gate
    d_shift: tl.tensor,
    d_gate: tl.tensor,  # before σ
    size: tl.tensor,
    D: tl.constexpr,
) -> None:
    at, paired, real = _elements(size, D)
    rewritten = tl.load(activations + paired, real, 0.0)
    gate = tl.load(activations + paired + D, real, 0.0)
    d = tl.load(d_output + at, real, 0.0) * tl.load(scale + at // D, real, 0.0)
    change = rewritten - tl.load(input + at, real, 0.0)
    tl.store(d_input + at, d * (1 - gate), real)
    tl.store(d_shift + at, d * gate * (1 - rewritten * rewritten), real)
    tl.store(d_gate + at, d * change * gate * (1 - gate), real)


@triton.jit
def _elements(size: tl.tensor, D: tl.constexpr) -> tl.tuple:
    """This program's offsets in `[N, D]` and in `[N, 2D]`, and which of them exist."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return at, at + at // D * D, at < size
