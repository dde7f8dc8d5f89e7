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
    return reference.highway(highway_op.check(x))
