"""`linear` on the `triton` back end: plain tiled products, which run only when it is forced."""

import torch
import triton.language as tl

from absa_kernels.backends.triton.launch import Launcher, kernel, precision, tiles
from absa_kernels.backends.triton.numerics import dot
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty, empty_gradients
from absa_kernels.ops.linear.op import Inputs

TILE = tl.constexpr(64)  # a program's rows, and its columns
STEP = tl.constexpr(32)  # of the depth


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        outputs, inputs = x.weight.shape
        extent, self.output = x.input.numel() // inputs, x.output_shape()

        def launcher(rows: int | None, depth: int | None, columns: int, flipped: bool) -> Launcher:
            grid = tiles(rows or extent, TILE), tiles(columns, TILE), 1
            constants = rows, depth, columns, flipped, precision(x.input)
            return Launcher(product, grid, x.input, (extent,), constants)

        self.to_output = launcher(None, inputs, outputs, True)
        self.to_input = launcher(None, outputs, inputs, False)
        self.to_weight = launcher(outputs, None, inputs, False)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output = empty(self.output, x.input)
        self.to_output((*x, output))
        return (output,)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        d_output, found = grads[0], empty_gradients(x, wanted)
        if "input" in found:
            self.to_input((d_output, x.weight, None, found["input"]))
        if "weight" in found:
            self.to_weight((d_output, x.input, None, found["weight"]))
        if "bias" in found:
            torch.sum(d_output.view(-1, self.output[-1]), 0, out=found["bias"])
        return found


@kernel
def product(
    left: tl.tensor,  # [extent, DEPTH], or else stored as [extent, ROWS]
    right: tl.tensor,  # [depth, COLUMNS], or stored as [COLUMNS, DEPTH] if FLIPPED
    bias: tl.tensor,  # [COLUMNS], or None
    result: tl.tensor,  # [rows, COLUMNS]
    extent: tl.tensor,  # the rows of the layer's input, which vary from batch to batch
    ROWS: tl.constexpr,  # one of these two is None, and stands for `extent`
    DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
    FLIPPED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program's tile of `left @ right + bias`."""
    rows = extent if ROWS is None else ROWS
    depth = extent if DEPTH is None else DEPTH
    row = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, depth, STEP):
        k = first + tl.arange(0, STEP).to(tl.int64)
        across, down = k[None, :], k[:, None]
        a = left + (across * ROWS + row if DEPTH is None else row * DEPTH + across)
        b = right + (column * DEPTH + down if FLIPPED else down * COLUMNS + column)
        a = tl.load(a, (row < rows) & (across < depth), 0.0)
        b = tl.load(b, (down < depth) & (column < COLUMNS), 0.0)
        total = dot(a, b, total, PRECISION)
    if bias is not None:
        total += tl.load(bias + column, column < COLUMNS, 0.0)
    tl.store(result + row * COLUMNS + column, total, (row < rows) & (column < COLUMNS))
