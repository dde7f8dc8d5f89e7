"""Attention in stock PyTorch: its definition, and the `torch` back end."""

import torch
from torch import Tensor

from absa_kernels.core.precision import widen
from absa_kernels.layout.padded import Padded, PaddedWeights
from absa_kernels.ops.attention.inputs import Inputs
from absa_kernels.ops.penalty.op import penalties


def attention(x: Inputs, weights: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Any `weights` stand in for the softmax."""
    if x.key.dim() == 4:
        x = Inputs._make([*[t if t is None else t.flatten(0, 1) for t in x[:3]], *x[3:]])
    tokens, queries = Padded(x.tokens(), x.key.device), Padded(x.queries(), x.key.device)
    layout = PaddedWeights(tokens, queries, x.weights_shape()[-1])
    real_tokens = tokens.real(x.mask)
    real = queries.real(x.query_mask)[:, :, None] & real_tokens[:, None]  # [B, K, L]
    bias = None if x.bias is None else layout.pad(widen(x.bias))
    if bias is not None:
        real = real & (bias != -torch.inf)
    attends = real.any(-1, keepdim=True)  # [B, K, 1]

    # Padding is replaced and not multiplied by zero, since it may hold NaN.
    query = queries.pad(widen(x.query)).where(attends, 0)  # [B, K, D]
    key = tokens.pad(widen(x.key)).where(real_tokens[..., None], 0)  # [B, L, D]
    value = key if x.value is None else tokens.pad(widen(x.value)).where(real_tokens[..., None], 0)

    if weights is None:
        logits = _logits(x, query, key, bias).where(real, -torch.inf)
        weights = logits.where(attends, 0).softmax(-1).where(real, 0)
    else:
        weights = layout.pad(weights).where(real, 0)
    context = (weights @ value).where(attends, 0)

    return (
        queries.unpad(context).to(x.key.dtype),
        layout.unpad(weights).to(x.key.dtype),
        penalties(x, layout, weights, real) if x.kind else weights.new_empty(0),
    )


def _logits(x: Inputs, query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
    if x.score is None:
        logits = x.scale * (query @ key.mT)
    else:
        logits = torch.tanh(query[:, :, None] + key[:, None]) @ widen(x.score)
    return logits if bias is None else logits + bias
