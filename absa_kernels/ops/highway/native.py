"""`highway` on the CPU, through csrc/cpu/highway.cpp."""

from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty, empty_gradients
from absa_kernels.ops.highway.op import Inputs


@native.kernel("HighwayForward")
def absa_highway_forward(
    rows: int, width: int, x: Inputs, activations: Tensor, output: Tensor
) -> None: ...


@native.kernel("HighwayBackward")
def absa_highway_backward(
    rows: int, width: int, x: Inputs, activations: Tensor, d_output: Tensor, found: Gradients
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        rows, width = x.input.shape
        self.shape, self.workspace = (rows, width), (rows, 2 * width)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output, activations = empty(self.shape, x.input), empty(self.workspace, x.input)
        absa_highway_forward(*self.shape, x, activations, output)
        return output, activations

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        found = empty_gradients(x, wanted)
        absa_highway_backward(*self.shape, x, saved[0], grads[0], found)
        return found
