"""Attention with its projections, as modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from absa_kernels.core.precision import autocasting
from absa_kernels.layout.checks import expect
from absa_kernels.layout.spans import lacks_padding, real_rows
from absa_kernels.ops.attention.functional import AttentionOutput, additive_attention, dot_attention
from absa_kernels.ops.attention.op import Layout, check_layout, has_heads


class _Attention(nn.Module):
    """Keeps the widths as attributes, and checks calls against them."""

    query_dim: int
    key_dim: int

    def __init__(self, **widths: int) -> None:
        super().__init__()
        for name, width in widths.items():
            if width <= 0:
                raise ValueError(f"{name} must be positive, not {width}")
            setattr(self, name, width)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={n}" for name, n in vars(self).items() if name.endswith("_dim"))

    def _check(self, like: Tensor, query: Tensor, key: Tensor, keywords: dict[str, Any]) -> Layout:
        layout = check_layout(query, key, Layout._make([keywords.get(n) for n in Layout._fields]))
        for name, tensor, width in ("query", query, self.query_dim), ("key", key, self.key_dim):
            dtype = tensor.dtype if autocasting(like) else like.dtype
            expect(name, tensor, (*tensor.shape[:-1], width), like, dtype)
        return layout


class AdditiveAttention(_Attention):
    """Attention with the logits `z · tanh(W₁ key + W₂ query)`.

    Call it as `module(query, key, value=None, **keywords)`, with the shapes, keywords, result and
    errors of `additive_attention`. `value` defaults to the keys as they were before W₁. If the
    inputs have heads, all heads share the parameters.

    Args:
        query_dim: the width of the queries.
        key_dim: the width of the keys.
        hidden_dim: the width that both are projected to.
        device: of the parameters.
        dtype: of the parameters.

    Attributes:
        key_weight: W₁, `[hidden_dim, key_dim]`.
        query_weight: W₂, `[hidden_dim, query_dim]`.
        score: z, `[hidden_dim]`.

    Raises:
        ValueError: a width is not positive.

    Example:
        >>> attention = AdditiveAttention(query_dim=8, key_dim=16, hidden_dim=32)
        >>> attention(torch.randn(2, 3, 8), torch.randn(2, 9, 16), lengths=[9, 4]).context.shape
        torch.Size([2, 3, 16])
    """

    def __init__(
        self,
        query_dim: int,
        key_dim: int,
        hidden_dim: int,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(query_dim=query_dim, key_dim=key_dim, hidden_dim=hidden_dim)
        self.key_weight = nn.Parameter(torch.empty(hidden_dim, key_dim, device=device, dtype=dtype))
        self.query_weight = nn.Parameter(self.key_weight.new_empty(hidden_dim, query_dim))
        self.score = nn.Parameter(self.key_weight.new_empty(hidden_dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.parameters(recurse=False):
            _initialise(weight, fan_in=weight.shape[-1])

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor | None = None, **keywords: Any
    ) -> AttentionOutput:
        layout = self._check(self.score, query, key, keywords)
        return additive_attention(
            linear(_clear_queries(query, layout), self.query_weight),
            linear(_clear(key, layout.lengths, layout.mask, has_heads(query)), self.key_weight),
            key if value is None else value,
            self.score,
            **keywords,
        )


class BilinearAttention(_Attention):
    """Attention with the logits `queryᵀ M key`.

    Call it as `module(query, key, value=None, **keywords)`, with the shapes, keywords, result and
    errors of `dot_attention`. `value` defaults to the keys. If the inputs have heads, all heads
    share M.

    Args:
        query_dim: the width of the queries.
        key_dim: the width of the keys.
        device: of the parameter.
        dtype: of the parameter.

    Attributes:
        weight: M, `[query_dim, key_dim]`.

    Raises:
        ValueError: a width is not positive.

    Example:
        >>> attention = BilinearAttention(query_dim=8, key_dim=16)
        >>> attention(torch.randn(2, 3, 8), torch.randn(13, 16), lengths=[9, 4]).weights.shape
        torch.Size([3, 13])
    """

    def __init__(
        self,
        query_dim: int,
        key_dim: int,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(query_dim=query_dim, key_dim=key_dim)
        self.weight = nn.Parameter(torch.empty(query_dim, key_dim, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _initialise(self.weight, fan_in=self.query_dim)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor | None = None, **keywords: Any
    ) -> AttentionOutput:
        layout = self._check(self.weight, query, key, keywords)
        query = _clear_queries(query, layout) @ self.weight  # there are fewer queries than keys
        return dot_attention(query, key, key if value is None else value, **keywords)


def _initialise(weight: Tensor, fan_in: int) -> None:
    """As `nn.Linear` does."""
    nn.init.uniform_(weight, -(fan_in**-0.5), fan_in**-0.5)


def _clear_queries(query: Tensor, layout: Layout) -> Tensor:
    mask = layout.query_mask
    if mask is not None and mask.shape[0] != query.shape[0]:  # a shared query
        mask = mask.any(0, keepdim=True)
    return _clear(query, layout.query_lengths, mask, has_heads(query))


def _clear(rows: Tensor, lengths: Tensor | None, mask: Tensor | None, heads: bool) -> Tensor:
    """Zeroes padding, whose NaN would otherwise reach the gradient of a projection's weight."""
    shape = (rows.shape[0], *rows.shape[2:-1]) if heads else rows.shape[:-1]
    if lengths is not None and not lacks_padding(shape, lengths):
        real = real_rows(shape, lengths, rows.device)
        mask = real if mask is None else mask & real
    if mask is None:
        return rows
    return rows.where((mask[:, None] if heads else mask)[..., None], 0)
