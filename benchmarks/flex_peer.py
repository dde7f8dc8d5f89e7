"""Attention with each penalty, composed from calls of FlexAttention, which stores no weights.

With Z a query's log-sum-exp, every penalty follows from the Z or the output of another attention.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

import absa_kernels as ak

_NARROWEST = 16  # of the values that it takes, for the calls that want only Z


def composed(like: Tensor, causal: bool, penalty: Any) -> Callable[..., tuple[Tensor, ...]]:
    """Self-attention as a function of operands `like` this. It is compiled on a GPU."""
    tokens, scale = like.shape[2], like.shape[3] ** -0.5
    blocks = None
    if causal:
        blocks = create_block_mask(_causal, None, None, tokens, tokens, like.device)

    def attend(query: Tensor, key: Tensor, value: Tensor, score_mod: Any = None) -> Any:
        wanted = AuxRequest(lse=True)
        output, aux = flex_attention(query, key, value, score_mod, blocks, scale, return_aux=wanted)
        return output, aux.lse

    def log_sum(query: Tensor, key: Tensor, score_mod: Any = None) -> Tensor:
        return attend(query, key, key.new_zeros(*key.shape[:3], _NARROWEST), score_mod)[1]

    def logit(query: Tensor, mean_key: Tensor) -> Tensor:
        return scale * (query.float() * mean_key.float()).sum(-1)

    def near_the_diagonal(score: Tensor, _: Any, __: Any, query: Tensor, key: Tensor) -> Tensor:
        distance = (key - query) / tokens
        return score - distance * distance / (2 * penalty.width**2)

    def values(query: Tensor, key: Tensor, z: Tensor) -> Tensor:
        if isinstance(penalty, ak.Sparse):
            return 1 - (log_sum(2 * query, key) - 2 * z).exp()
        if isinstance(penalty, ak.Entropy):
            return z - logit(query, attend(query, key, key)[0])
        if isinstance(penalty, ak.Guided):
            return 1 - (log_sum(query, key, near_the_diagonal) - z).exp()
        if isinstance(penalty, ak.Distilled):  # by a teacher of the student's width
            own, teacher_z = attend(penalty.query, penalty.key, penalty.key)
            student, _ = attend(penalty.query, penalty.key, key)
            return logit(penalty.query, own) - teacher_z - logit(query, student) + z
        a, b = torch.triu_indices(like.shape[1], like.shape[1], device=like.device)
        pairs = [torch.cat([x[:, a], x[:, b]], -1) for x in (query, key)]
        overlaps, same = (
            (log_sum(pairs[0], pairs[1]) - z[:, a] - z[:, b]).exp(),
            (a == b).float()[:, None],
        )
        return ((2 - same) * (overlaps - same).square()).sum(1, keepdim=True).sqrt()

    def run(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        output, z = attend(query, key, value)
        return (output,) if penalty is None else (output, values(query, key, z).sum((1, 2)))

    if like.is_cpu:  # where the compiled one gives no Z
        return run
    torch.compiler.reset()
    return torch.compile(run, dynamic=False)


def _causal(_: Tensor, __: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return key <= query
