"""The penalties that only the tiles have kernels for, on weights that are stored, in any layout."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from absa_kernels.core.precision import autocasting, widen
from absa_kernels.layout.checks import LARGEST, ArgumentValueError, as_number, expect
from absa_kernels.layout.padded import Padded, PaddedWeights
from absa_kernels.ops.penalty import kinds, rows


class Grid:
    """A call whose arguments have been checked, padded to `[B, heads, K, L]`."""

    def __init__(self, x: Any, weights: Tensor, has_heads: bool) -> None:
        """`x` are the inputs of attention or of `attention_penalty`, for one head."""
        self.x, self.has_heads, self.like = x, has_heads, weights
        self.heads = weights.shape[-3] if has_heads else 1
        tokens, queries = (Padded(spans, weights.device) for spans in (x.tokens(), x.queries()))
        self.layout = PaddedWeights(tokens, queries, weights.shape[-1])
        self.real_queries, self.real_keys = queries.real(x.query_mask), tokens.real(x.mask)
        self.real = self.real_queries[:, None, :, None] & self.real_keys[:, None, None]

    def weights(self, weights: Tensor) -> Tensor:
        """Or anything else of their shape. Padding becomes zero."""
        if not self.has_heads:
            weights = self.layout.pad(weights)[:, None]
        elif weights.dim() == 3:  # [heads, K, N]
            weights = self.layout.pad(weights.flatten(0, 1)).unflatten(1, weights.shape[:2])
        return widen(weights).where(self.real, 0)

    def queries(self, query: Tensor, attends: Tensor) -> Tensor:
        """`[B, heads, K, D]`, and zero outside `attends [B, heads, K, 1]`."""
        query = query if self.has_heads else self.layout.queries.pad(query)[:, None]
        return widen(query).where(attends, 0)

    def keys(self, key: Tensor) -> Tensor:
        """`[B, heads|1, L, D]`, and zero on padding."""
        padded = self.layout.tokens.pad(key)
        if not self.has_heads:
            padded = padded[:, None]
        elif key.dim() == 3:  # [N, heads, D]
            padded = padded.transpose(1, 2)
        return widen(padded).where(self.real_keys[:, None, :, None], 0)

    def penalty(self, penalty: kinds.Penalty, weights: Tensor) -> Tensor:
        """`[B]`, from weights in the call's layout.

        Nothing else is known of them, so one that is 0 counts as masked for a teacher too.
        """
        least = max(torch.finfo(weights.dtype).tiny, 1e-30)  # whose reciprocal is a finite gradient
        weights = self.weights(weights)
        with in_own_precision(weights):
            if isinstance(penalty, kinds.Distilled):
                return self.distilled(penalty, weights.clamp(min=least).log(), weights != 0, None)
            if isinstance(penalty, kinds.Entropy):
                values = rows.entropy(weights, weights.where(weights != 0, 1).log())
            elif isinstance(penalty, kinds.Guided):
                real, width = (self.real_queries, self.real_keys), penalty.width
                values = rows.guided(
                    weights, *[rows.positions(r, width, weights.dtype) for r in real]
                )
            elif self.has_heads:
                values = rows.across_heads(weights)
            else:
                raise ArgumentValueError(
                    'Orthogonal(across="heads") needs a dimension of heads after the batch, '
                    f"but the weights are {list(self.like.shape)}"
                )
        return values.sum((1, 2))

    def distilled(
        self, teacher: kinds.Distilled, logarithms: Tensor, allowed: Tensor, bias: Tensor | None
    ) -> Tensor:
        """`[B]`, from the logarithms of the student's weights, and where it attends."""
        self._check(teacher)
        query, key = (each.detach().to(logarithms.dtype) for each in (teacher.query, teacher.key))
        scale = max(query.shape[-1], 1) ** -0.5 if teacher.scale is None else teacher.scale
        attends = allowed.any(-1, keepdim=True)
        products = self.queries(query, attends) @ self.keys(key).mT
        logits = as_number("scale", scale, -LARGEST) * products
        taught = log_weights(logits if bias is None else logits + bias.detach(), allowed)
        return rows.distilled(logarithms, taught).where(attends[..., 0], 0).sum((1, 2))

    def _check(self, teacher: kinds.Distilled) -> None:
        """It may share its query between sentences, and its key between heads."""
        query, key = teacher.query, teacher.key
        spans = self.x.queries()
        queries = [spans.rows] if spans.stride is None else [spans.sentences, spans.stride]
        keys = list(self.x.token_shape())
        if spans.stride is not None and query.shape[0] == 1:
            queries[0] = 1
        if self.has_heads:
            queries.insert(1, self.heads)
            keys.insert(1, 1 if key.shape[1] == 1 else self.heads)
        expect("the teacher's query", query, (*queries, query.shape[-1]), self.like, query.dtype)
        expect("the teacher's key", key, (*keys, query.shape[-1]), self.like, key.dtype)


def log_weights(logits: Tensor, allowed: Tensor) -> Tensor:
    """They are -inf where a query does not attend, unless it attends to nothing."""
    return logits.where(allowed, -torch.inf).where(allowed.any(-1, keepdim=True), 0).log_softmax(-1)


def in_own_precision(like: Tensor) -> contextlib.AbstractContextManager[Any]:
    if autocasting(like):
        return torch.autocast(like.device.type, enabled=False)
    return contextlib.nullcontext()
