"""The three products of a dense layer on `extent` rows."""

import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import dot

TILE = tl.constexpr(64)  # a program's rows, and its columns
DEPTH = tl.constexpr(32)


@kernel
def linear_forward(
    input: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    extent: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    strides = INPUTS, 1, 1, INPUTS
    _product(input, weight, bias, output, extent, INPUTS, OUTPUTS, strides, PRECISION)


@kernel
def to_input(
    d_output: tl.tensor,
    weight: tl.tensor,
    d_input: tl.tensor,
    extent: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    strides = OUTPUTS, 1, INPUTS, 1
    _product(d_output, weight, None, d_input, extent, OUTPUTS, INPUTS, strides, PRECISION)


@kernel
def to_weight(
    d_output: tl.tensor,
    input: tl.tensor,
    d_weight: tl.tensor,
    extent: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    strides = 1, OUTPUTS, INPUTS, 1
    _product(d_output, input, None, d_weight, OUTPUTS, extent, INPUTS, strides, PRECISION)


@triton.jit
def _product(
    left: tl.tensor,  # [rows, depth]
    right: tl.tensor,  # [depth, columns]
    bias: tl.tensor,  # [columns], or None
    result: tl.tensor,  # [rows, columns], contiguous
    rows: tl.tensor,
    depth: tl.tensor,
    columns: tl.tensor,
    strides: tl.tuple,  # the left's two, then the right's
    PRECISION: tl.constexpr,
) -> None:
    """This program's tile of `left @ right + bias`."""
    row = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, depth, DEPTH):
        k = first + tl.arange(0, DEPTH).to(tl.int64)
        across, down = k[None, :], k[:, None]
        a = left + row * strides[0] + across * strides[1]
        b = right + down * strides[2] + column * strides[3]
        a = tl.load(a, (row < rows) & (across < depth), 0.0)
        b = tl.load(b, (down < depth) & (column < columns), 0.0)
        total = dot(a, b, total, PRECISION)
    if bias is not None:
        total += tl.load(bias + column, column < columns, 0.0)
    tl.store(result + row * columns + column, total, (row < rows) & (column < columns))
