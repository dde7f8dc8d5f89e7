"""`highway` on the CPU. The structures mirror csrc/cpu/highway.cpp."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.library import addresses, structure
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty, empty_gradients
from absa_kernels.ops.highway.inputs import Inputs

_DIFFERENTIABLE = Inputs._fields[:5]
_HIGHWAY = f"rows width threads *{' *'.join(Inputs._fields)} *activations"
_forward = structure(f"{_HIGHWAY} *output")
_backward = structure(f"{_HIGHWAY} *d_output *d_{' *d_'.join(_DIFFERENTIABLE)}")


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        rows, width = x.input.shape
        self.shape, self.workspace = (rows, width), (rows, 2 * width)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output, activations = empty(self.shape, x.input), empty(self.workspace, x.input)
        fields = *self.shape, torch.get_num_threads(), *addresses(*x, activations, output)
        native.run("absa_highway_forward", _forward(*fields))
        return output, activations

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        found = empty_gradients(x, wanted)
        pointers = addresses(*x, saved[0], grads[0], *map(found.get, _DIFFERENTIABLE))
        fields = *self.shape, torch.get_num_threads(), *pointers
        native.run("absa_highway_backward", _backward(*fields))
        return found
