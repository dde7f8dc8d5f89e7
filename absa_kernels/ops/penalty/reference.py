"""The penalties in stock PyTorch: their definition, and the `torch` back end."""

from typing import Any

import torch
from torch import Tensor

from absa_kernels.core.precision import widen
from absa_kernels.layout.padded import Padded, PaddedWeights
from absa_kernels.ops.penalty import kinds
from absa_kernels.ops.penalty.inputs import Inputs


def attention_penalty(x: Inputs) -> Tensor:
    tokens, queries = Padded(x.tokens(), x.weights.device), Padded(x.queries(), x.weights.device)
    layout = PaddedWeights(tokens, queries, x.weights.shape[-1])
    real = queries.real(x.query_mask)[:, :, None] & tokens.real(x.mask)[:, None]
    return penalty(x, layout, layout.pad(widen(x.weights)).where(real, 0), real)


def penalty(x: Any, layout: PaddedWeights, weights: Tensor, real: Tensor) -> Tensor:
    """`[B]`, from `weights [B, K, L]` that are zero outside `real`. `x` may be attention's."""
    rows = (weights != 0).any(-1)  # [B, K]: the queries that attend to anything
    weights = weights.where(rows[..., None], 0)

    if x.target is not None and x.where is not None:
        counted = layout.pad(x.where) & real & rows[..., None]
        return (weights - layout.pad(x.target)).where(counted, 0).square().sum((1, 2))

    if x.pooled is not None:
        pooled = layout.queries.pad(x.pooled) & rows
        count = pooled.sum(1, keepdim=True)
        mean = weights.where(pooled[..., None], 0).sum(1) / count.clamp(min=1)
        weights = torch.cat([weights.where(~pooled[..., None], 0), mean[:, None]], 1)
        rows = torch.cat([rows & ~pooled, count > 0], 1)

    identity = rows.to(weights.dtype)
    sparse = (weights.square().sum(-1) - identity).abs().sum(-1)
    if x.kind == kinds.SPARSE:
        return sparse

    squared = (weights @ weights.mT - torch.diag_embed(identity)).square().sum((1, 2))
    zero = squared == 0  # where the root has no derivative
    orthogonal = squared.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)
    return orthogonal if x.overlapping is None else sparse.where(x.overlapping, orthogonal)
