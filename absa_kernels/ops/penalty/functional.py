"""`attention_penalty`: a penalty on weights that were computed elsewhere."""

from torch import Tensor

from absa_kernels.layout.checks import Lengths, as_size
from absa_kernels.ops.penalty import kinds
from absa_kernels.ops.penalty.inputs import Inputs
from absa_kernels.ops.penalty.op import penalty_op


def attention_penalty(
    weights: Tensor,
    penalty: kinds.Penalty,
    *,
    lengths: Lengths | None = None,
    mask: Tensor | None = None,
    query_mask: Tensor | None = None,
    max_length: int | None = None,
) -> Tensor:
    """The value `[B]` that attention would have fused in, for `weights [B, K, L]` or `[K, N]`.

    A query that is masked, or whose weights are all zero, is no row of M.
    """
    terms, max_length = kinds.flatten(penalty), as_size("max_length", max_length)
    x = Inputs(weights, lengths, mask, query_mask, *terms, max_length)  # type: ignore[arg-type]
    return penalty_op(x)[0]
