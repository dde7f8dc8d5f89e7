"""`linear` on the CPU, through csrc/cpu/linear.cpp."""

from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty, empty_gradients
from absa_kernels.ops.linear.op import Inputs


@native.kernel("LinearForward")
def absa_linear_forward(rows: int, width: int, columns: int, x: Inputs, output: Tensor) -> None: ...


@native.kernel("LinearBackward", unused="bias")
def absa_linear_backward(
    rows: int, width: int, columns: int, x: Inputs, d_output: Tensor, found: Gradients
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        columns, width = x.weight.shape
        self.output, self.sizes = x.output_shape(), (x.input.numel() // width, width, columns)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output = empty(self.output, x.input)
        absa_linear_forward(*self.sizes, x, output)
        return (output,)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        found = empty_gradients(x, wanted)
        absa_linear_backward(*self.sizes, x, grads[0], found)
        return found
