"""Attention at a transformer's sizes.

A shape is batch × heads × tokens × width. SDPA is PyTorch's flash attention, without dropout or a
penalty. Uneven lengths are uniform from a quarter of the tokens to all, and it gets them as a mask.
Eager PyTorch and `torch.compile` find a penalty from stored weights.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor
from torch.nn import functional

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree, passes, seeded
from benchmarks import machine
from benchmarks.conftest import Race
from benchmarks.report import Report

CPU, DROPOUT, BAND = torch.device("cpu"), 0.1, 0.2


class Row(NamedTuple):
    sentences: int
    heads: int
    tokens: int
    width: int
    form: str = ""  # "uneven", "causal" or "one query"

    def __str__(self) -> str:
        return ", ".join(filter(None, [" × ".join(map(str, self[:4])), self.form]))


ROWS = [
    Row(16, 12, 64, 32, "uneven"),
    Row(8, 12, 128, 64, "uneven"),
    Row(2, 12, 512, 64),
    Row(1, 8, 2048, 64, "causal"),
    Row(1, 4, 4096, 64),
    Row(2, 8, 1024, 128),
    Row(8, 12, 2048, 64, "one query"),
]
PENALTIES = "Sparse", "Entropy", "Guided", "Orthogonal heads", "Distilled"
LONGEST = Row(1, 2, 16384, 64)


class Batch:
    """Uneven lengths are uniform between a quarter of the tokens and all of them."""

    def __init__(self, row: Row) -> None:
        sentences, heads, tokens, width, form = row
        queries = 1 if form == "one query" else tokens
        with seeded():
            self.operands = [
                torch.randn(sentences, heads, rows, width, requires_grad=True)
                for rows in (queries, tokens, tokens)
            ]
            self.teacher = [torch.randn_like(operand) for operand in self.operands[:2]]
            self.cotangents = [torch.randn_like(self.operands[0]), torch.ones(sentences)]
            lengths = torch.randint(tokens // 4, tokens + 1, (sentences,))
        self.causal, self.lengths, self.mask = form == "causal", None, None
        self.tokens, self.cells = sentences * queries, sentences * queries * tokens
        if form == "uneven":
            self.lengths, self.mask = lengths, (torch.arange(tokens) < lengths[:, None])[:, None]
            self.cotangents[0] *= self.mask[..., None]
            self.tokens, self.cells = int(lengths.sum()), int(lengths.square().sum())
        self.cells = heads * self.cells // (1 + self.causal)

    def flash(self) -> list[Tensor]:
        mask = None if self.mask is None else self.mask[:, None]
        query, key, value = self.operands
        return [functional.scaled_dot_product_attention(query, key, value, mask, 0, self.causal)]

    def ours(self, name: str | None = None, dropout: float = 0) -> list[Tensor]:
        penalties: dict[str | None, Any] = (
            {
                "Sparse": ak.Sparse(),
                "Entropy": ak.Entropy(),
                "Guided": ak.Guided(BAND),
                "Orthogonal heads": ak.Orthogonal(across="heads"),
                "Distilled": ak.Distilled(self.teacher[0], self.teacher[1]),
            }
            if name
            else {}
        )
        query, key, value = self.operands
        found = ak.scaled_dot_product_attention(
            query,
            key,
            value,
            None,
            dropout,
            self.causal,
            lengths=self.lengths,
            query_lengths=self.lengths,
            penalty=penalties.get(name),
        )
        return [found] if isinstance(found, Tensor) else list(found)

    def eager(self, name: str) -> list[Tensor]:
        """As people write it, for even lengths."""
        query, key, value = self.operands
        tokens = key.shape[2]
        hidden = torch.full((tokens, tokens), -1e9).triu(1) if self.causal else None

        def logits(query: Tensor, key: Tensor) -> Tensor:
            products = (query * query.shape[3] ** -0.5) @ key.mT
            return products if hidden is None else products + hidden

        if name in ("Entropy", "Distilled"):
            logs = logits(query, key).log_softmax(3)
            weights = logs.exp()
        else:
            weights = logits(query, key).softmax(3)
        if name == "Sparse":
            values = (weights.square().sum(3) - 1).abs()
        elif name == "Entropy":
            values = -(weights * logs).sum(3)
        elif name == "Guided":
            at = torch.arange(tokens) / tokens
            values = (weights * (1 - torch.exp(-((at - at[:, None]) ** 2) / (2 * BAND**2)))).sum(3)
        elif name == "Distilled":
            teacher = logits(*self.teacher).log_softmax(3)
            values = (teacher.exp() * (teacher - logs)).sum(3)
        else:
            rows = weights.transpose(1, 2)
            values = torch.linalg.matrix_norm(rows @ rows.mT - torch.eye(rows.shape[2]))
        return [weights @ value, values.flatten(1).sum(1)]


def trained(function: Callable[[Batch], list[Tensor]]) -> Callable[[Batch], list[Tensor]]:
    def run(batch: Batch) -> list[Tensor]:
        results = function(batch)
        cotangents = batch.cotangents[: len(results)]
        return [*results, *torch.autograd.grad(results, batch.operands, cotangents)]

    return run


def workload(
    row: Row, what: str, contenders: dict[str, Any], check: Callable[[Batch], None], products: int
) -> Workload:
    batch = Batch(row)
    flops = 2.0 * products * batch.cells * row.width
    repeats = max(1, min(20, round(1e10 / flops), round(2e8 / batch.operands[1].numel())))
    title = f"Attention {row}{what}"
    work = batch.tokens * repeats, flops * repeats
    return Workload(title, CPU, [batch] * repeats, contenders, lambda: check(batch), *work)


def agrees_with_flash(batch: Batch) -> None:
    ours, theirs = trained(Batch.ours)(batch), trained(Batch.flash)(batch)
    if batch.mask is not None:  # PyTorch's padded queries attend too
        theirs[0] = theirs[0] * batch.mask[..., None]
    assert_agree(ours, theirs)


RATIOS: list[float] = []


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_plain(race: Race, report: Report, row: Row) -> None:
    contenders = {OURS: trained(Batch.ours), "SDPA": trained(Batch.flash)}
    RATIOS.append(
        race(workload(row, "", contenders, agrees_with_flash, 7), "forward+backward", 1.3)
    )
    if len(RATIOS) == len(ROWS):
        report.add_mean("Attention without a penalty, against SDPA", RATIOS, least=1.7)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_plain_forward(race: Race, row: Row) -> None:
    contenders = {OURS: passes(Batch.ours, None), "SDPA": passes(Batch.flash, None)}
    target = 1.3 if row.form == "one query" else None
    race(workload(row, "", contenders, agrees_with_flash, 2), "forward", target)


@pytest.mark.parametrize("name", PENALTIES[:3])
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_dropout_and_a_penalty(race: Race, row: Row, name: str) -> None:
    ours = trained(lambda batch: batch.ours(name, DROPOUT))
    contenders = {OURS: ours, "plain SDPA": trained(Batch.flash)}
    work = workload(row, f" with dropout and {name}", contenders, agrees_with_flash, 7)
    race(work, "forward+backward", 1, rounds=3)


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("row", ROWS[2:4], ids=str)
def test_a_penalty_against_stored_weights(race: Race, row: Row, name: str) -> None:
    torch.compiler.reset()
    compiled = torch.compile(Batch.eager, dynamic=False)
    contenders = {
        OURS: trained(lambda batch: batch.ours(name)),
        "eager": trained(lambda batch: batch.eager(name)),
        "torch.compile": trained(lambda batch: compiled(batch, name)),
    }

    def check(batch: Batch) -> None:
        assert_agree(contenders[OURS](batch), contenders["eager"](batch))

    work = workload(row, f" with {name}", contenders, check, 7)
    race(work, "forward+backward", {"eager": 3, "torch.compile": 3}, rounds=3)


@pytest.mark.parametrize("name", PENALTIES)
def test_memory_grows_with_the_length_alone(report: Report, name: str) -> None:
    step = trained(lambda batch: batch.ours(name, DROPOUT))
    batches = Batch(LONGEST._replace(tokens=LONGEST.tokens // 8)), Batch(LONGEST)
    short, long = (machine.peak_bytes(partial(step, batch)) for batch in batches)
    what = f"Attention {LONGEST} with {name} holds {long / 2**20:.0f} MB"
    report.add_limit(f"{what}: over an eighth of the length", long / short, most=8)
