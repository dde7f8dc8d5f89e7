"""The three penalties, and the flat form in which ops and kernels take them.

M holds one sentence's attention weights: a row for each query that attends to anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from absa_kernels.core.precision import accumulator
from absa_kernels.layout.checks import ArgumentTypeError, ArgumentValueError, expect, expect_tensor

NONE, SPARSE, ORTHOGONAL, SUPERVISED = range(4)  # the same codes as in csrc/


@dataclass(frozen=True, eq=False)
class Sparse:
    """Σ over the rows α of M of |Σ α² − 1|.

    It pushes each query towards few tokens. M holds one sentence's weights, a row for each query.

    Args:
        pooled: `[B, K]`, bool. M holds the queries that are flagged here only as one row, their
            mean. With ragged queries it is `[Q]`.

    Example:
        >>> weights = torch.tensor([[[0.5, 0.5], [1.0, 0.0]]])
        >>> attention_penalty(weights, Sparse())
        tensor([0.5000])
    """

    pooled: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """The Frobenius norm of M Mᵀ − I.

    It pushes each query towards few tokens, and different queries towards different ones. M holds
    one sentence's weights, a row for each query. Where the norm is 0, so is its gradient.

    Args:
        overlapping: `[B]`, bool. The sentences that are flagged get the `Sparse` value instead.
        pooled: as for `Sparse`.

    Example:
        >>> apart, together = [[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]]
        >>> attention_penalty(torch.tensor([apart, together]), Orthogonal())
        tensor([0.0000, 1.4142])
    """

    overlapping: Tensor | None = None
    pooled: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Supervised:
    """Σ (α − target)² over the unmasked positions that `where` flags.

    Args:
        target: the weights to aim for, shaped as the weights α. It must not require a gradient;
            if it does, the call that is given this penalty raises a ValueError.
        where: bool, shaped as the weights.

    Example:
        >>> weights, target = torch.tensor([[[0.5, 0.5]]]), torch.tensor([[[1.0, 0.0]]])
        >>> attention_penalty(weights, Supervised(target, where=target > 0))
        tensor([0.2500])
    """

    target: Tensor
    where: Tensor


Penalty = Sparse | Orthogonal | Supervised
Terms = tuple[Tensor | None, Tensor | None, Tensor | None, Tensor | None, int]

ABSENT: Terms = None, None, None, None, NONE


def flatten(penalty: Penalty) -> Terms:
    """`pooled, overlapping, target, where, kind`."""
    if isinstance(penalty, Orthogonal):
        return penalty.pooled, penalty.overlapping, None, None, ORTHOGONAL
    if isinstance(penalty, Sparse):
        return penalty.pooled, None, None, None, SPARSE
    if not isinstance(penalty, Supervised):
        raise ArgumentTypeError(
            f"penalty must be Sparse(), Orthogonal() or Supervised(...), not {penalty!r}"
        )
    expect_tensor("target", penalty.target)
    expect_tensor("where", penalty.where)
    if penalty.target.requires_grad:
        raise ArgumentValueError(
            "target requires a gradient, but Supervised gives it none: detach it"
        )
    return None, None, penalty.target, penalty.where, SUPERVISED


def check(
    x: Any, sentences: int, query_shape: Sequence[int], weights_shape: Sequence[int], like: Tensor
) -> Tensor | None:
    """Checks the flat penalty in an op's inputs, and returns its target in the right dtype."""
    target, dtype = x.target, accumulator(like.dtype)
    if target is not None and target.dtype != dtype and target.is_floating_point():
        target = target.to(dtype)
    expect("target", target, weights_shape, like, dtype)
    expect("where", x.where, weights_shape, like, torch.bool)
    expect("pooled", x.pooled, query_shape, like, torch.bool)
    expect("overlapping", x.overlapping, (sentences,), like, torch.bool)
    return target
