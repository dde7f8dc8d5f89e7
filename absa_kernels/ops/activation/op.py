"""The op behind converted activations, which has no public function."""

import enum
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.samples import Random, Samples, Variant
from absa_kernels.layout.checks import ArgumentValueError


class Nonlinearity(enum.IntEnum):
    """As in csrc/cpu/nonlinearity.h. The first two only follow a packed product."""

    IDENTITY, RELU, GELU, TANH_GELU, SILU = range(5)


_FUNCTIONS: dict[int, Callable[[Tensor], Tensor]] = {
    Nonlinearity.GELU: F.gelu,
    Nonlinearity.TANH_GELU: partial(F.gelu, approximate="tanh"),
    Nonlinearity.SILU: F.silu,
}


class Inputs(NamedTuple):
    input: Tensor
    kind: int  # a `Nonlinearity`


class ActivationSamples(Samples[Inputs]):
    named: ClassVar = {
        name: Variant("", options=(int(kind),))
        for name, kind in zip(("GELU", "GELU by tanh", "SiLU"), _FUNCTIONS, strict=True)
    }
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, options=(x.kind,))

    def make(self, variant: Variant, random: Random) -> Inputs:
        return Inputs(2 * random.normal(3, 67), *variant.options)


class ActivationOp(Op[Inputs]):
    name, autocasts = "activation", False
    samples = ActivationSamples()
    differentiable, results = 1, 1

    def check(self, x: Inputs) -> Inputs:
        if x.kind not in _FUNCTIONS:
            raise ArgumentValueError(f"there is no smooth activation of kind {x.kind}")
        return x

    def signature(self, x: Inputs) -> Hashable:
        return self.describe(x), x.kind

    def unsupported_reason(self, x: Inputs) -> str | None:
        served = x.input.dtype == torch.float32 and x.input.numel()
        return None if served else "only float32 tensors that are not empty leave 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return (_FUNCTIONS[x.kind](x.input),)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        return (empty(x.input.shape, x.input),)


activation_op = ActivationOp(Inputs)
