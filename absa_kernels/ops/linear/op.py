"""The op behind `linear`, in float32. Its definition is PyTorch's own `linear`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.layout.checks import expect
from absa_kernels.layout.errors import ArgumentValueError
from absa_kernels.ops.linear.inputs import Inputs


class LinearOp(Op[Inputs]):
    name = "dense"  # as it was released
    differentiable, results = 3, 1

    def check(self, x: Inputs) -> Inputs:
        if not x.is_a_layer():
            raise ArgumentValueError("input, weight and bias must be [..., I], [O, I] and [O]")
        expect("weight", x.weight, x.weight.shape, x.input)
        expect("bias", x.bias, x.weight.shape[:1], x.input)
        return x

    def unsupported_reason(self, x: Inputs) -> str | None:
        served = x.input.dtype == torch.float32 and x.input.numel() and x.weight.numel()
        return None if served else "only float32 tensors that are not empty leave 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return (torch.nn.functional.linear(*x),)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        return (empty(x.output_shape(), x.input),)


linear_op = LinearOp(Inputs)
