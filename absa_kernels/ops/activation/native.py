"""Activations on the CPU, through csrc/cpu/nonlinearity.cpp."""

from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.ops.activation.op import Inputs


@native.kernel("Activation")
def absa_activation(count: int, x: Inputs, d_output: Tensor | None, result: Tensor) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.shape, self.count = x.input.shape, x.input.numel()

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        absa_activation(self.count, x, None, output := empty(self.shape, x.input))
        return (output,)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        absa_activation(self.count, x, grads[0], d_input := empty(self.shape, x.input))
        return {"input": d_input}
