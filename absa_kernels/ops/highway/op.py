"""The op behind `highway`, in float32. Its workspace is `[N, 2D]`: the tanh, then the gate."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import autocasting
from absa_kernels.layout.checks import expect, expect_floats, expect_tensor
from absa_kernels.ops.highway import reference
from absa_kernels.ops.highway.inputs import Inputs


class HighwayOp(Op[Inputs]):
    name = "gate"  # as it was released
    differentiable, results, workspace, saved = 5, 1, 1, slice(1, 2)

    def check(self, x: Inputs) -> Inputs:
        expect_floats("input", x.input, {2: "[N, D]"})
        rows, width = x.input.shape
        shapes = (width, width), (rows, width), (width, width), (width,), (rows,)
        for name, tensor, shape in zip(x._fields[1:], x[1:], shapes, strict=True):
            expect_tensor(name, tensor)
            expect(name, tensor, shape, x.input, tensor.dtype if autocasting(x.input) else None)
        return x

    def unsupported_reason(self, x: Inputs) -> str | None:
        served = x.input.dtype == torch.float32 and x.input.numel()
        return None if served else "only float32 tensors that are not empty leave 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return (reference.highway(x),)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        rows, width = x.input.shape
        return empty((rows, width), x.input), empty((rows, 2 * width), x.input)


highway_op = HighwayOp(Inputs)
