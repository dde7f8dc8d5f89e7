"""`linear`: the LSTM's own products, in float32, for the layers around it."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends.internals import any_autocast
from absa_kernels.core import memory, tracing
from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.samples import Random, Samples, Variant
from absa_kernels.layout.checks import ArgumentValueError, expect


class Inputs(NamedTuple):
    input: Tensor  # [..., I], and not empty
    weight: Tensor  # [O, I], likewise
    bias: Tensor | None  # [O]

    def is_a_layer(self) -> bool:
        """Whether the shapes are those above."""
        shape = self.weight.shape
        fits = len(shape) == 2 and shape[1:] == self.input.shape[-1:]
        return fits and (self.bias is None or self.bias.shape == shape[:1])

    def output_shape(self) -> tuple[int, ...]:
        return *self.input.shape[:-1], self.weight.shape[0]


class LinearSamples(Samples[Inputs]):
    """A variant's widths are O and I."""

    named: ClassVar = {"Linear 300 to 100": Variant("bias", widths=(100, 300))}
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, widths=tuple(x.weight.shape))

    def make(self, variant: Variant, random: Random) -> Inputs:
        columns, width = variant.widths
        input, weight = random.normal(3, 23, width), random.normal(columns, width, fan_in=width)
        return Inputs(input, weight, **random.optional(bias=random.normal(columns)))


class LinearOp(Op[Inputs]):
    name = "dense"  # as it was released
    samples = LinearSamples()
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


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with the same arguments, results and errors.

    Eager float32 calls on the CPU run on `native`, which uses AVX-512 where PyTorch's BLAS may not.
    PyTorch has the better product for all others, so they go to it unless `triton` is forced.

    It skips work where that pays: the zeros that dropout or a ReLU leaves in a large input, rows
    that get no gradient, and a gradient that is nearly all zeros. A zero times an infinity is still
    NaN.

    Args:
        input: `[..., I]`.
        weight: `[O, I]`.
        bias: `[O]`.

    Returns:
        `input @ weight.T + bias`, which is `[..., O]`.

    Raises:
        RuntimeError: the shapes, dtypes or devices disagree.

    Example:
        >>> linear(torch.ones(1, 3), torch.ones(2, 3), torch.tensor([0.0, 1.0]))
        tensor([[3., 4.]])
    """
    x = Inputs(input, weight, bias)
    if weight is not None and suits_kernels(x) and x.is_a_layer():
        return linear_op(x)[0]
    return torch.nn.functional.linear(input, weight, bias)


def suits_kernels(tensors: Tensors) -> bool:
    """Whether the call is eager, and all are plain float32 tensors where the kernels run."""
    first = tensors[0]
    if tracing.is_observed() or any_autocast() or type(first) not in memory.PLAIN:
        return False
    if first.is_nested or not (first.is_cpu or backends.forced() == "triton"):
        return False
    kind = torch.float32, torch.strided, first.device
    return all(
        x is None
        or (type(x) in memory.PLAIN and (x.dtype, x.layout, x.device) == kind and x.numel())
        for x in tensors
    )
