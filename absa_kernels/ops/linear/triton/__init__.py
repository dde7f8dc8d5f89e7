"""`linear` on the `triton` back end: plain tiled products, which run only when it is forced."""

from collections.abc import Sequence

from torch import Tensor

from absa_kernels.backends.triton.launch import Launcher, precision, tiles
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.ops.linear.inputs import Inputs
from absa_kernels.ops.linear.triton.kernels import TILE, linear_forward, to_input, to_weight


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        columns, width = x.weight.shape
        rows = x.input.numel() // width
        given = x.input, (rows,), (width, columns, precision(x.input))
        down, inputs, outputs = (tiles(size, TILE) for size in (rows, width, columns))
        self.output = x.output_shape()
        self.launch_forward = Launcher(linear_forward, (down, outputs, 1), *given)
        self.launch_to_input = Launcher(to_input, (down, inputs, 1), *given)
        self.launch_to_weight = Launcher(to_weight, (outputs, inputs, 1), *given)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        output = empty(self.output, x.input)
        self.launch_forward((*x, output))
        return (output,)

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        d_output, found = grads[0], {}
        if "input" in wanted:
            found["input"] = empty(x.input.shape, x.input)
            self.launch_to_input((d_output, x.weight, found["input"]))
        if "weight" in wanted:
            found["weight"] = empty(x.weight.shape, x.weight)
            self.launch_to_weight((d_output, x.input, found["weight"]))
        if "bias" in wanted:
            found["bias"] = d_output.view(-1, self.output[-1]).sum(0)
        return found
