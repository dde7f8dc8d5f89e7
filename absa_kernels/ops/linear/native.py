"""`linear` on the CPU. The structures mirror csrc/cpu/linear.cpp."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.library import addresses, structure
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty, empty_gradients
from absa_kernels.ops.linear.inputs import Inputs

_LINEAR = "rows width columns threads *input *weight"
_forward = structure(f"{_LINEAR} *bias *output")
_backward = structure(f"{_LINEAR} *d_output *d_input *d_weight *d_bias")


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        columns, width = x.weight.shape
        self.output, self.sizes = x.output_shape(), (x.input.numel() // width, width, columns)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output = empty(self.output, x.input)
        fields = *self.sizes, torch.get_num_threads(), *addresses(*x, output)
        native.run("absa_linear_forward", _forward(*fields))
        return (output,)

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        found = empty_gradients(x, wanted)
        pointers = addresses(x.input, x.weight, grads[0], *map(found.get, x._fields))
        native.run(
            "absa_linear_backward", _backward(*self.sizes, torch.get_num_threads(), *pointers)
        )
        return found
