"""Tiled attention in stock PyTorch, which stores the weights: its definition."""

import torch
from torch import Tensor

from absa_kernels.core.precision import widen
from absa_kernels.layout.spans import real_rows
from absa_kernels.ops.dropout.functional import LEVELS
from absa_kernels.ops.penalty import kinds, rows
from absa_kernels.ops.sdpa.inputs import Inputs


def attention(x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    allowed = unmasked(x)
    logits = masked_logits(x, allowed)
    weights = logits.softmax(-1).where(allowed, 0)
    dropped = weights if x.seed is None else weights * kept(x) * x.keep_scale()
    output = dropped @ _for_each_head(x, x.value, _real_rows(x)[1])
    output = output.where(allowed.any(-1, keepdim=True), 0)

    if x.kind == kinds.SPARSE:
        penalties = rows.sparse(weights)
    elif x.kind == kinds.ENTROPY:
        penalties = rows.entropy(weights, logits.log_softmax(-1))
    elif x.kind == kinds.ACROSS_HEADS:
        penalties = rows.across_heads(weights)[:, : x.query.shape[1]]
    elif x.teacher_query is not None and x.teacher_key is not None:
        taught = x._replace(query=x.teacher_query, key=x.teacher_key, scale=x.teacher_scale)
        teacher = masked_logits(taught, allowed).detach()
        penalties = rows.distilled(logits.log_softmax(-1), teacher.log_softmax(-1))
    elif x.query_positions is not None and x.key_positions is not None:
        penalties = rows.guided(weights, x.query_positions, x.key_positions)
    else:
        penalties = weights.new_empty(0)

    output = output.to(x.query.dtype)
    return output, penalties, weights.to(output.dtype) if x.with_weights else output.new_empty(0)


def unmasked(x: Inputs) -> Tensor:
    """`[B, heads|1, K, L]`: where a query attends."""
    real_queries, real_keys = _real_rows(x)
    allowed = real_queries & real_keys.mT
    if x.causal:
        allowed = allowed.tril()
    if x.mask is not None:
        allowed = allowed & x.mask
    return allowed if x.bias is None else allowed & (x.bias != -torch.inf)


def masked_logits(x: Inputs, allowed: Tensor) -> Tensor:
    """`[B, heads, K, L]`."""
    query, key = (_for_each_head(x, *each) for each in zip(x[:2], _real_rows(x), strict=True))
    logits = x.scale * (query @ key.mT)
    logits = logits if x.bias is None else logits + x.bias
    return rows.masked(logits, allowed)


def kept(x: Inputs) -> Tensor:
    """`[B, heads, K, L]`: the weights that dropout keeps. Every back end has these same bits.

    Each query and each key gets a hash of its index, so a weight costs two more multiplications.
    """
    assert x.seed is not None
    *queries, keys = x.weights_shape()
    index = torch.arange(queries[0] * queries[1] * queries[2], device=x.seed.device).int()
    row = _hashed(index.view(*queries, 1) + x.seed[0])
    column = _hashed(torch.arange(keys, device=x.seed.device).int() + x.seed[1])
    return _shifted(_mixed(row ^ column), 8) >= round(x.dropout * LEVELS)


def _hashed(x: Tensor) -> Tensor:
    x = _mixed(x ^ _shifted(x, 16))
    return x ^ _shifted(x, 16)


def _mixed(x: Tensor) -> Tensor:
    """In int32, which wraps around."""
    x = x * (0x85EBCA6B - 2**32)
    return (x ^ _shifted(x, 13)) * (0xC2B2AE35 - 2**32)


def _shifted(x: Tensor, bits: int) -> Tensor:
    """To the right, as if it had no sign."""
    return x >> bits & (1 << 32 - bits) - 1


def _for_each_head(x: Inputs, operand: Tensor, real: Tensor) -> Tensor:
    """Padding is replaced and not multiplied by zero, since it may hold NaN."""
    operand, share = widen(operand).where(real, 0), x.query.shape[1] // max(operand.shape[1], 1)
    return operand if share == 1 else operand.repeat_interleave(share, 1)


def _real_rows(x: Inputs) -> list[Tensor]:
    """Of the queries and of the keys, each `[B, 1, rows, 1]`."""
    (sentences, _, *counts), device = x.weights_shape(), x.query.device
    return [
        torch.ones(sentences, 1, count, 1, dtype=torch.bool, device=device)
        if lengths is None
        else real_rows((sentences, count), lengths, device)[:, None, :, None]
        for count, lengths in zip(counts, (x.query_lengths, x.lengths), strict=True)
    ]
