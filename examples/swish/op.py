"""A whole op. It runs once it is copied into the package, as docs/architecture.md says."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import empty
from absa_kernels.layout.checks import expect_floats


class Inputs(NamedTuple):
    input: Tensor  # [N]


class SwishOp(Op[Inputs]):
    name = "swish"
    differentiable, results = 1, 1

    def check(self, x):
        expect_floats("input", x.input, {1: "[N]"})
        return x

    def reference(self, x):
        return (x.input * x.input.sigmoid(),)

    def allocate(self, x, keep):
        return (empty(x.input.shape, x.input),)


swish_op = SwishOp(Inputs)


def swish(input):
    return swish_op(Inputs(input))[0]
