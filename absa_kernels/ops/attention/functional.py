"""The public attention functions: they flatten their arguments and call the op."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends.internals import any_autocast, register_namedtuple
from absa_kernels.core.precision import autocast
from absa_kernels.layout.checks import Lengths, as_size, expect_tensor
from absa_kernels.layout.errors import ArgumentTypeError
from absa_kernels.ops.attention.inputs import Inputs
from absa_kernels.ops.attention.op import attention_op
from absa_kernels.ops.penalty import kinds


class AttentionOutput(NamedTuple):
    context: Tensor  # [B, K, Dv], or [Q, Dv] for ragged queries
    weights: Tensor  # [B, K, L]; [K, N] for ragged keys; [Q, max_length] for ragged queries
    penalty: Tensor | None  # [B], at least float32


# torch.export.save needs a name for it.
register_namedtuple(AttentionOutput, serialized_type_name="absa_kernels.AttentionOutput")


def additive_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score: Tensor,
    *,
    lengths: Lengths | None = None,
    mask: Tensor | None = None,
    query_mask: Tensor | None = None,
    query_lengths: Lengths | None = None,
    bias: Tensor | None = None,
    penalty: kinds.Penalty | None = None,
    max_length: int | None = None,
) -> AttentionOutput:
    """Attention with the logits `score · tanh(key[l] + query[k]) + bias[k, l]`.

    `score` is `[D]`. The other arguments are those of `dot_attention`.
    """
    expect_tensor("score", score)
    layout = lengths, mask, query_lengths, query_mask
    return _attend(query, key, value, score, 1.0, bias, layout, penalty, max_length)


def dot_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float = 1.0,
    lengths: Lengths | None = None,
    mask: Tensor | None = None,
    query_mask: Tensor | None = None,
    query_lengths: Lengths | None = None,
    bias: Tensor | None = None,
    penalty: kinds.Penalty | None = None,
    max_length: int | None = None,
) -> AttentionOutput:
    """Attention with the logits `scale * query[k] · key[l] + bias[k, l]`.

    Args:
        query: `[B, K, D]`; `[1, K, D]` if all sentences share it; `[Q, D]` with `query_lengths`.
        key: `[B, L, D]`, or `[N, D]` with `lengths`.
        value: as `key`, with a width of its own. It may be `key` itself.
        lengths: `[B]`, the number of tokens in each sentence.
        mask: `[B, L]` or `[N]`, True for the tokens to attend.
        query_mask: `[B, K]` or `[Q]`, True for the real queries.
        query_lengths: `[B]`, the number of ragged queries in each sentence.
        bias: shaped as the weights; -inf masks one position for one query.
        penalty: `Sparse`, `Orthogonal` or `Supervised`, computed in the same pass.
        max_length: an upper bound on `lengths`.
    """
    if not isinstance(scale, (float, int, torch.SymFloat)):
        scale = _as_scale(scale)
    layout = lengths, mask, query_lengths, query_mask
    return _attend(query, key, value, None, scale, bias, layout, penalty, max_length)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score: Tensor | None,
    scale: float,
    bias: Tensor | None,
    layout: tuple[Any, Any, Any, Any],
    penalty: kinds.Penalty | None,
    max_length: int | None,
) -> AttentionOutput:
    own_value = None
    if value is not key:
        expect_tensor("value", value)
        own_value = value
    if any_autocast():
        query, key, own_value = autocast(query), autocast(key), autocast(own_value)
        score, bias = autocast(score), autocast(bias)
    terms = kinds.ABSENT if penalty is None else kinds.flatten(penalty)
    max_length = as_size("max_length", max_length)
    x = Inputs._make((query, key, own_value, score, bias, *layout, *terms, scale, max_length))
    context, weights, penalties = attention_op(x)
    return AttentionOutput(context, weights, None if penalty is None else penalties)


def _as_scale(scale: object) -> float:
    if isinstance(scale, Tensor) or not hasattr(scale, "__float__"):
        raise ArgumentTypeError(
            f"scale must be a number, not {type(scale).__name__}; to learn it, scale the query"
        )
    return float(scale)
