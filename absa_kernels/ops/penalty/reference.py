"""The penalties in stock PyTorch: their definition, and the `torch` back end."""

from typing import Any

import torch
from torch import Tensor

from absa_kernels.layout.padded import PaddedWeights
from absa_kernels.ops.penalty import kinds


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
