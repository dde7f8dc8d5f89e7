"""Attention and its penalties on padded input, beside vectorised stock PyTorch.

The peers are given their mask ready-made, and no sentence is empty, so they need no guards.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, randn
from torch.nn.functional import scaled_dot_product_attention

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import (
    OURS,
    Workload,
    assert_agree,
    passes,
    review_lengths,
    seeded,
)


class Batch(NamedTuple):
    layout: dict[str, Any]  # `lengths` on the device, or `mask`
    padding: Tensor  # [B, 1, L]
    leaves: Sequence[Tensor]
    constants: Sequence[Tensor]
    cotangents: Sequence[Tensor]


# Each takes a batch's leaves and constants: ours before its layout, and a peer after its padding.
Function = Callable[..., Sequence[Any]]


def additive_orthogonal(
    sentences: int, queries: int, width: int, backward: bool, device: torch.device, compiled: bool
) -> Workload:
    """CAN's attention."""

    def ours(*leaves: Any, **layout: Any) -> Any:
        return ak.additive_attention(*leaves, **layout, penalty=ak.Orthogonal())[::2]

    def stock(padding: Tensor, query: Tensor, key: Tensor, value: Tensor, score: Tensor) -> Any:
        weights = _softmax(torch.tanh(query[:, :, None] + key[:, None]) @ score, padding)
        return weights @ value, _orthogonal(weights)

    def draw(padding: Tensor) -> tuple[Any, ...]:
        tokens, rows = (sentences, padding.shape[2], width), (sentences, queries, width)
        leaves = randn(rows), randn(tokens), randn(tokens), randn(width) / width**0.5
        return leaves, (), (randn(rows), randn(sentences))

    name = f"Additive + Orthogonal, batch {sentences}, {queries} queries, width {width}"
    batches = _batches(sentences, draw, device)
    return _workload(name, batches, 2 * queries * width, ours, stock, backward, compiled)


def dot(
    sentences: int,
    width: int,
    own_values: bool,
    supervised: bool,
    backward: bool,
    device: torch.device,
    compiled: bool,
) -> Workload:
    """One query a sentence. MN's has values of its own and width 300; TNet-ATT's has width 100."""

    def ours(query: Tensor, key: Tensor, *rest: Tensor, **layout: Any) -> Any:
        penalty = ak.Supervised(*rest[-2:]) if supervised else None
        value = rest[0] if own_values else key
        found = ak.dot_attention(query, key, value, **layout, penalty=penalty)
        return found[::2] if supervised else found[:1]

    def stock(padding: Tensor, query: Tensor, key: Tensor, *rest: Tensor) -> Any:
        weights = _softmax(query @ key.mT, padding)
        context = weights @ (rest[0] if own_values else key)
        if not supervised:
            return (context,)
        return context, ((weights - rest[-2]) * rest[-1]).square().sum((1, 2))

    def fused(padding: Tensor, query: Tensor, *tokens: Tensor) -> Any:
        query, key, value, mask = (x[:, None] for x in (query, tokens[0], tokens[-1], ~padding))
        return (scaled_dot_product_attention(query, key, value, mask, scale=1.0).squeeze(1),)

    def draw(padding: Tensor) -> tuple[Any, ...]:
        tokens, rows = (sentences, padding.shape[2], width), (sentences, 1, width)
        keys = [randn(tokens) for _ in range(1 + own_values)]
        leaves = randn(rows) / width**0.5, *keys
        if not supervised:
            return leaves, (), (randn(rows),)
        where = (randn(padding.shape) > 1) & ~padding
        return leaves, (where / 2, where), (randn(rows), randn(sentences))

    name = f"Dot{' + Supervised' if supervised else ''}, batch {sentences}, width {width}"
    batches = _batches(sentences, draw, device)
    workload = _workload(name, batches, 2 * width, ours, stock, backward, compiled)
    if not supervised:  # it gives no weights to penalise
        workload.contenders["scaled_dot_product_attention"] = _peer(fused, backward)
    return workload


def orthogonal(
    sentences: int, queries: int, backward: bool, device: torch.device, compiled: bool
) -> Workload:
    """`attention_penalty` alone, as ATAE calls it."""

    def ours(weights: Tensor, **layout: Any) -> Any:
        return (ak.attention_penalty(weights, ak.Orthogonal(), **layout),)

    def stock(padding: Tensor, weights: Tensor) -> Any:
        return (_orthogonal(weights),)

    def draw(padding: Tensor) -> tuple[Any, ...]:
        weights = _softmax(randn(sentences, queries, padding.shape[2]), padding)
        return (weights,), (), (randn(sentences),)

    name = f"Orthogonal alone, batch {sentences}, {queries} queries"
    batches = _batches(sentences, draw, device)
    return _workload(name, batches, queries**2, ours, stock, backward, compiled)


def _softmax(logits: Tensor, padding: Tensor) -> Tensor:
    return logits.masked_fill(padding, -torch.inf).softmax(-1)


def _orthogonal(weights: Tensor) -> Tensor:
    identity = torch.eye(weights.shape[1], device=weights.device)
    return torch.linalg.matrix_norm(weights @ weights.mT - identity)


@seeded()
def _batches(sentences: int, draw: Function, device: torch.device) -> list[Batch]:
    """`draw(padding)` gives a batch's leaves, constants and cotangents, on the CPU."""
    batches = []
    for lengths in review_lengths(sentences):
        padding = torch.arange(int(lengths.max())) >= lengths[:, None, None]
        leaves, *rest = ([x.to(device) for x in part] for part in draw(padding))
        leaves = [leaf.requires_grad_() for leaf in leaves]
        batches.append(Batch({"lengths": lengths.to(device)}, padding.to(device), leaves, *rest))
    return batches


def _workload(
    name: str,
    batches: list[Batch],
    multiply_adds: int,  # for each token, forward
    ours: Function,
    stock: Function,
    backward: bool,
    compiled: bool,
) -> Workload:
    contenders = {
        OURS: _passes(lambda b: ours(*b.leaves, *b.constants, **b.layout), backward),
        "eager": _peer(stock, backward),
    }
    if compiled:
        torch.compiler.reset()  # what an earlier workload compiled would make its sizes dynamic
        contenders["torch.compile"] = _peer(torch.compile(stock, fullgraph=True), backward)

    def check() -> None:
        assert_agree(contenders[OURS](batches[0]), contenders["eager"](batches[0]))

    tokens = sum(int(batch.layout["lengths"].sum()) for batch in batches)
    flops = 2 * tokens * multiply_adds * (3 if backward else 1)
    return Workload(name, batches[0].padding.device, batches, contenders, check, tokens, flops)


def _peer(stock: Function, backward: bool) -> Any:
    return _passes(lambda b: stock(b.padding, *b.leaves, *b.constants), backward)


def _passes(function: Function, backward: bool) -> Any:
    return passes(function, (lambda b: (b.leaves, b.cotangents)) if backward else None)
