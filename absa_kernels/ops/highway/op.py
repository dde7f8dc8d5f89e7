"""`highway`, TNet's gated rewriting of each word, in float32."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import autocasting, widen
from absa_kernels.core.samples import Random, Samples, Variant
from absa_kernels.layout.checks import expect, expect_floats, expect_tensor
from absa_kernels.ops.linear.op import suits_kernels


class Inputs(NamedTuple):
    input: Tensor  # [N, D]
    weight: Tensor  # [D, D]
    shift: Tensor  # [N, D]
    gate_weight: Tensor  # [D, D]
    gate_bias: Tensor  # [D]
    scale: Tensor  # [N]


class HighwaySamples(Samples[Inputs]):
    """A variant's one width is D."""

    named: ClassVar = {"Highway 100": Variant("", widths=(100,))}
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, widths=(x.input.shape[1],))

    def make(self, variant: Variant, random: Random) -> Inputs:
        rows, (width,) = 69, variant.widths
        input, shift = random.normal(2, rows, width)
        weight, gate_weight = random.normal(2, width, width, fan_in=width)
        return Inputs(input, weight, shift, gate_weight, random.normal(width), random.normal(rows))


class HighwayOp(Op[Inputs]):
    """Its workspace is `[N, 2D]`: the tanh, then the gate."""

    name = "gate"  # as it was released
    samples = HighwaySamples()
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
        rewritten = (widen(linear(x.input, x.weight)) + x.shift).tanh()
        gate = widen(linear(x.input, x.gate_weight, x.gate_bias)).sigmoid()
        mixed = torch.lerp(widen(x.input), rewritten, gate)
        return ((x.scale[:, None] * mixed).to(x.input.dtype),)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        rows, width = x.input.shape
        return empty((rows, width), x.input), empty((rows, 2 * width), x.input)


highway_op = HighwayOp(Inputs)


def highway(
    input: Tensor,
    weight: Tensor,
    shift: Tensor,
    gate_weight: Tensor,
    gate_bias: Tensor,
    scale: Tensor,
) -> Tensor:
    """`scale · lerp(input, tanh(input weightᵀ + shift), σ(input gate_weightᵀ + gate_bias))`.

    A gate decides how much of each row is rewritten, as in TNet. Only eager float32 calls on the
    CPU whose `scale` needs no gradient are fused. The others run in stock PyTorch.

    Args:
        input: `[N, D]`.
        weight: `[D, D]`, of the layer that rewrites.
        shift: `[N, D]`, which is that layer's bias, with a row for each row of the input.
        gate_weight: `[D, D]`.
        gate_bias: `[D]`.
        scale: `[N]`, a factor for each row of the result.

    Returns:
        `[N, D]`.

    Raises:
        ValueError: an argument has a wrong shape or device.
        TypeError: an argument has a wrong type or dtype.

    Example:
        >>> rows, zeros = torch.ones(2, 2), torch.zeros(2, 2)  # so the gate is half open
        >>> highway(rows, zeros, zeros, zeros, zeros[0], torch.tensor([1.0, 4.0]))
        tensor([[0.5000, 0.5000],
                [2.0000, 2.0000]])
    """
    x = Inputs(input, weight, shift, gate_weight, gate_bias, scale)
    if suits_kernels(x) and not getattr(scale, "requires_grad", True):
        return highway_op(x)[0]
    return highway_op.reference(highway_op.check(x))[0]
