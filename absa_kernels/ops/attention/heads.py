"""Attention with heads, as calls of the op.

The heads of a padded batch are folded into it, and take one call. Ragged keys cannot be folded, and
the kernels take one `score`, so ragged keys or a `score` for each head take a call for each head.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from absa_kernels.core.plan import Tensors
from absa_kernels.layout.checks import broadcast, expect_floats, expect_shape
from absa_kernels.layout.heads import Heads
from absa_kernels.ops.attention.inputs import Inputs
from absa_kernels.ops.attention.op import attention_op, check_layout

Op = Callable[[Inputs], Tensors]


def attend(x: Inputs, op: Op = attention_op) -> Tensors:
    """Context, weights and penalty, from arguments that are as the caller gave them."""
    layout = check_layout(x.query, x.key, x)
    sentences = (x.key if layout.lengths is None else layout.lengths).shape[0]
    heads, (queries, width) = Heads(sentences, x.query.shape[1]), x.query.shape[2:]

    ragged = x.key.dim() == 3
    tokens = x.key.shape[0 if ragged else 2]
    rows = (tokens, heads.heads) if ragged else (*heads, tokens)
    weights = (heads.heads, queries, tokens) if ragged else (*heads, queries, tokens)
    expect_shape("query", x.query, (*x.query.shape[:3], x.key.shape[-1]))
    x = x._replace(
        key=for_every_head("key", x.key, rows),
        value=None if x.value is None else for_every_head("value", x.value, rows),
        bias=None if x.bias is None else broadcast("bias", x.bias, weights),
        lengths=layout.lengths,
    )
    if ragged or (x.score is not None and x.score.dim() == 2):
        return _head_by_head(x, weights, op)

    folded = x._replace(
        query=x.query.expand(*heads, queries, width),
        bias=None if x.bias is None else x.bias.flatten(0, 1),
        **heads.fold(x, queries, tokens),
    )
    context, attended, penalty = op(folded)
    total = heads.unfold(penalty).sum(1) if x.kind else None
    return heads.unfold(context), heads.unfold(attended), total


def for_every_head(name: str, tensor: Tensor, rows: tuple[int, ...]) -> Tensor:
    """Keys or values with `rows` for their leading dimensions. A single head serves them all."""
    expect_floats(
        name, tensor, {4: "[B, heads, L, Dv]"} if len(rows) == 3 else {3: "[N, heads, Dv]"}
    )
    heads = 1 if tensor.shape[1] == 1 else rows[1]
    expect_shape(name, tensor, (rows[0], heads, *rows[2:], tensor.shape[-1]))
    return tensor if heads == rows[1] else tensor.expand(*rows, -1)


def _head_by_head(x: Inputs, weights: tuple[int, ...], op: Op) -> Tensors:
    dims = {"query": 1, "key": 1, "value": 1} | dict.fromkeys(("bias", "target", "where"), -3)
    if x.score is not None and x.score.dim() == 2:
        expect_shape("score", x.score, (x.query.shape[1], x.query.shape[3]))
        dims["score"] = 0
    if x.target is not None and x.where is not None:
        expect_shape("target", x.target, weights)
        expect_shape("where", x.where, weights)

    parts = {n: getattr(x, n).unbind(dim) for n, dim in dims.items() if getattr(x, n) is not None}
    calls = [{n: each[head] for n, each in parts.items()} for head in range(x.query.shape[1])]
    context, attended, penalty = zip(*[op(x._replace(**c)) for c in calls], strict=True)
    total = torch.stack(penalty).sum(0) if x.kind else None
    return torch.stack(context, 1), torch.stack(attended, -3), total
