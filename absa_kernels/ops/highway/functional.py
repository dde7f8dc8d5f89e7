"""`highway`: TNet's gated rewriting of each word."""

from torch import Tensor

from absa_kernels.ops.highway import reference
from absa_kernels.ops.highway.inputs import Inputs
from absa_kernels.ops.highway.op import highway_op
from absa_kernels.ops.linear.functional import suits_kernels


def highway(
    input: Tensor,
    weight: Tensor,
    shift: Tensor,
    gate_weight: Tensor,
    gate_bias: Tensor,
    scale: Tensor,
) -> Tensor:
    """`scale · lerp(input, tanh(input weightᵀ + shift), σ(input gate_weightᵀ + gate_bias))`.

    `input` and `shift` are `[N, D]`, the weights `[D, D]`, `gate_bias` is `[D]`, and `scale [N]`
    has one factor for each row. The calls that `linear` leaves to PyTorch are left to it here too.
    """
    x = Inputs(input, weight, shift, gate_weight, gate_bias, scale)
    if suits_kernels(x) and not getattr(scale, "requires_grad", True):
        return highway_op(x)[0]
    return reference.highway(highway_op.check(x))
