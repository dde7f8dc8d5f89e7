"""`highway` on the `triton` back end: PyTorch's products around one launch each way."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.backends.triton.launch import Launcher, tiles
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.ops.highway.inputs import Inputs
from absa_kernels.ops.highway.triton.kernels import BLOCK, highway_backward, highway_forward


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

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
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
