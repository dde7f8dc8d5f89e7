"""`highway` on the `triton` back end: PyTorch's products around one launch each way."""

import torch
import triton
import triton.language as tl

from absa_kernels.backends.triton.launch import Launcher, kernel, tiles
from absa_kernels.backends.triton.numerics import sigmoid, tanh
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.ops.highway.op import Inputs

BLOCK = tl.constexpr(1024)  # the elements of `[N, D]` that a program takes


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        size, width = x.input.numel(), x.input.shape[1]
        given = (tiles(size, BLOCK), 1, 1), x.input, (size,), (width,)
        self.launch_forward = Launcher(highway_forward, *given)
        self.launch_backward = Launcher(highway_backward, *given)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        products = torch.mm(x.input, torch.cat([x.weight, x.gate_weight]).T)
        output, activations = empty(x.input.shape, x.input), empty(products.shape, x.input)
        self.launch_forward((x.input, products, x.shift, x.gate_bias, x.scale, activations, output))
        return output, activations

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        d_input, d_shift, d_gate = (empty(x.input.shape, x.input) for _ in range(3))
        self.launch_backward((x.input, saved[0], x.scale, grads[0], d_input, d_shift, d_gate))
        gradients = {
            "input": lambda: d_input.addmm_(d_shift, x.weight).addmm_(d_gate, x.gate_weight),
            "weight": lambda: torch.mm(d_shift.T, x.input),
            "shift": lambda: d_shift,
            "gate_weight": lambda: torch.mm(d_gate.T, x.input),
            "gate_bias": lambda: d_gate.sum(0),
        }
        return {name: gradients[name]() for name in wanted}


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
