"""Attention and its penalties on padded input, beside vectorised stock PyTorch.

The peers are given their mask ready-made, and no sentence is empty, so they need no guards.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import (
    OURS,
    Workload,
    assert_agree,
    passes,
    review_lengths,
)


class Batch(NamedTuple):
    layout: dict[str, Any]  # `lengths` on the device, or `mask`
    padding: Tensor  # [B, 1, L]
    leaves: tuple[Tensor, ...]
    constants: tuple[Tensor, ...]
    cotangents: tuple[Tensor, ...]


Function = Callable[..., Sequence[Tensor]]


def additive_orthogonal(
    sentences: int, queries: int, width: int, backward: bool, device: torch.device, compiled: bool
) -> Workload:
    """CAN's attention."""

    def ours(batch: Batch) -> Sequence[Any]:
        query, key, value, score = batch.leaves
        return ak.additive_attention(
            query, key, value, score, **batch.layout, penalty=ak.Orthogonal()
        )[::2]

    def stock(padding: Tensor, query: Tensor, key: Tensor, value: Tensor, score: Tensor) -> Any:
        logits = torch.tanh(query[:, :, None] + key[:, None]) @ score
        weights = logits.masked_fill(padding, -torch.inf).softmax(-1)
        return weights @ value, _orthogonal(weights)

    def draw(random: _Random, length: int) -> tuple[Any, ...]:
        tokens, rows = (sentences, length, width), (sentences, queries, width)
        leaves = *random.normal(rows, tokens, tokens), random.normal((width,))[0] / width**0.5
        return leaves, (), random.normal(rows, (sentences,))

    name = f"Additive + Orthogonal, batch {sentences}, {queries} queries, width {width}"
    work = 2 * queries * width
    return _workload(name, sentences, work, draw, ours, stock, backward, device, compiled)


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

    def ours(batch: Batch) -> Sequence[Any]:
        query, key, value = batch.leaves[0], batch.leaves[1], batch.leaves[-1]
        if not supervised:
            return ak.dot_attention(query, key, value, **batch.layout)[:1]
        penalty = ak.Supervised(*batch.constants)
        return ak.dot_attention(query, key, value, **batch.layout, penalty=penalty)[::2]

    def stock(padding: Tensor, query: Tensor, key: Tensor, *rest: Tensor) -> Sequence[Tensor]:
        weights = (query @ key.mT).masked_fill(padding, -torch.inf).softmax(-1)
        context = weights @ (rest[0] if own_values else key)
        if not supervised:
            return (context,)
        return context, ((weights - rest[-2]) * rest[-1]).square().sum((1, 2))

    def fused(padding: Tensor, query: Tensor, *tokens: Tensor) -> Sequence[Tensor]:
        query, key, value, mask = (x[:, None] for x in (query, tokens[0], tokens[-1], ~padding))
        return (scaled_dot_product_attention(query, key, value, mask, scale=1.0).squeeze(1),)

    def draw(random: _Random, length: int) -> tuple[Any, ...]:
        rows = sentences, 1, width
        tokens = random.normal(*[(sentences, length, width)] * (1 + own_values))
        leaves = random.normal(rows)[0] / width**0.5, *tokens
        if not supervised:
            return leaves, (), random.normal(rows)
        (noise,) = random.normal((sentences, 1, length))
        where = (noise > 1) & ~random.padding
        return leaves, (where / 2, where), random.normal(rows, (sentences,))

    name = f"Dot{' + Supervised' if supervised else ''}, batch {sentences}, width {width}"
    workload = _workload(name, sentences, 2 * width, draw, ours, stock, backward, device, compiled)
    if not supervised:  # it gives no weights to penalise
        workload.contenders["scaled_dot_product_attention"] = _peer(fused, backward)
    return workload


def orthogonal(
    sentences: int, queries: int, backward: bool, device: torch.device, compiled: bool
) -> Workload:
    """`attention_penalty` alone, as ATAE calls it."""

    def ours(batch: Batch) -> Sequence[Tensor]:
        return (ak.attention_penalty(batch.leaves[0], ak.Orthogonal(), **batch.layout),)

    def stock(padding: Tensor, weights: Tensor) -> Sequence[Tensor]:
        return (_orthogonal(weights),)

    def draw(random: _Random, length: int) -> tuple[Any, ...]:
        (logits,) = random.normal((sentences, queries, length))
        weights = logits.masked_fill(random.padding, -torch.inf).softmax(-1)
        return (weights,), (), random.normal((sentences,))

    name = f"Orthogonal alone, batch {sentences}, {queries} queries"
    return _workload(name, sentences, queries**2, draw, ours, stock, backward, device, compiled)


def in_a_step(workload: Workload) -> Workload:
    """The same work as a training step meets it: given `mask=`, and with other work in between."""
    for batch in workload.batches:
        batch.layout.clear()
        batch.layout["mask"] = ~batch.padding.squeeze(1)
    return replace(workload, name=f"{workload.name}, masked and alternating", alternating=True)


def _orthogonal(weights: Tensor) -> Tensor:
    identity = torch.eye(weights.shape[1], device=weights.device)
    return torch.linalg.matrix_norm(weights @ weights.mT - identity)


class _Random(NamedTuple):
    generator: torch.Generator
    padding: Tensor

    def normal(self, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
        device = self.padding.device
        return tuple(torch.randn(shape, generator=self.generator).to(device) for shape in shapes)


def _workload(
    name: str,
    sentences: int,
    multiply_adds: int,  # for each token, forward
    draw: Callable[[_Random, int], tuple[Any, ...]],
    ours: Callable[[Batch], Sequence[Tensor]],
    stock: Function,
    backward: bool,
    device: torch.device,
    compiled: bool,
) -> Workload:
    generator = torch.Generator().manual_seed(0)
    batches = []
    for lengths in review_lengths(sentences):
        longest = int(lengths.max())
        padding = (torch.arange(longest) >= lengths[:, None, None]).to(device)
        leaves, constants, cotangents = draw(_Random(generator, padding), longest)
        leaves = tuple(leaf.requires_grad_() for leaf in leaves)
        batches.append(
            Batch({"lengths": lengths.to(device)}, padding, leaves, constants, cotangents)
        )

    contenders = {
        OURS: passes(ours, _differentiate if backward else None),
        "eager": _peer(stock, backward),
    }
    if compiled:
        torch.compiler.reset()  # what an earlier workload compiled would make its sizes dynamic
        contenders["torch.compile"] = _peer(torch.compile(stock, fullgraph=True), backward)

    def check() -> None:
        assert_agree(contenders[OURS](batches[0]), contenders["eager"](batches[0]))

    tokens = sum(int(batch.layout["lengths"].sum()) for batch in batches)
    flops = 2 * tokens * multiply_adds * (3 if backward else 1)
    return Workload(name, device, batches, contenders, check, tokens, flops)


def _peer(stock: Function, backward: bool) -> Any:
    return passes(
        lambda batch: stock(batch.padding, *batch.leaves, *batch.constants),
        _differentiate if backward else None,
    )


def _differentiate(batch: Batch) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    return batch.leaves, batch.cotangents
