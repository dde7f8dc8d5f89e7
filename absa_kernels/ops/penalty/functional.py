"""`attention_penalty`: a penalty on weights that were computed elsewhere."""

from torch import Tensor

from absa_kernels.layout.checks import Lengths, as_size
from absa_kernels.layout.heads import Heads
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
    """The penalty that attention would have fused in, for weights from any source.

    A query that is masked, or whose weights are all zero, adds nothing. Each head has its own
    matrix M, and a sentence's penalty is the sum over its heads.

    Args:
        weights: `[B, K, L]`; `[B, heads, K, L]`; or `[K, N]` with `lengths`.
        penalty: `Sparse`, `Orthogonal` or `Supervised`.
        lengths: `[B]`, the number of tokens in each sentence.
        mask: `[B, L]` or `[N]`, True for the tokens that count.
        query_mask: `[B, K]`, True for the real queries.
        max_length: an upper bound on `lengths`.

    Returns:
        `[B]`, in float32, or in float64 for float64 weights.

    Raises:
        ValueError: an argument has a wrong shape or device, or a length is out of range.
        TypeError: an argument has a wrong type or dtype.

    Example:
        >>> weights = torch.full((2, 4, 3, 5), 0.2)  # 4 heads, 3 queries, 5 tokens
        >>> attention_penalty(weights, Sparse())
        tensor([9.6000, 9.6000])
    """
    terms, max_length = kinds.flatten(penalty), as_size("max_length", max_length)
    if not isinstance(weights, Tensor) or weights.dim() != 4:
        return penalty_op(Inputs._make((weights, lengths, mask, query_mask, *terms, max_length)))[0]
    heads, (queries, tokens) = Heads(*weights.shape[:2]), weights.shape[2:]
    x = Inputs(
        weights.flatten(0, 1),
        heads.lengths(lengths, tokens, max_length),
        heads.shared("mask", mask, tokens),
        heads.shared("query_mask", query_mask, queries),
        *kinds.fold(terms, heads, queries, tokens),
        max_length,
    )
    return heads.unfold(penalty_op(x)[0]).sum(1)
