"""Calls so small that nearly all their time goes on Python and autograd.

The empty Function saves three inputs, and allocates its result and their gradients.
"""

from collections.abc import Sequence
from typing import Any

import pytest
import torch
from torch import Tensor

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree, passes
from benchmarks.conftest import Race
from benchmarks.layers import Layer, converted


class Empty(torch.autograd.Function):
    """The least that any op does: it saves its inputs, and allocates a result and the gradients."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        return torch.empty_like(query)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = ctx.saved_tensors
        return torch.empty_like(query), torch.empty_like(key), torch.empty_like(value)


def test_tiny_attention(race: Race) -> None:
    """It should take at most 1.4 times as long as an empty Function."""
    leaves = [torch.randn(2, rows, 8, requires_grad=True) for rows in (2, 5, 5)]
    cotangents = [torch.randn(2, 2, 8)]

    def stock(x: Sequence[Tensor]) -> Sequence[Tensor]:
        return ((x[0] @ x[1].mT).softmax(2) @ x[2],)

    forwards: dict[str, Any] = {
        OURS: lambda x: ak.dot_attention(*x)[:1],
        "an empty Function": lambda x: (Empty.apply(*x),),
        "eager": stock,
    }
    contenders = {name: passes(f, lambda x: (x, cotangents)) for name, f in forwards.items()}

    def check() -> None:
        assert_agree(contenders[OURS](leaves), contenders["eager"](leaves))

    name, batches = "Dot, batch 2, 2 queries, 5 tokens, width 8", [leaves] * 200
    workload = Workload(name, torch.device("cpu"), batches, contenders, check, 10 * len(batches), 0)
    race(workload, "forward+backward", {"an empty Function": 1 / 1.4, "eager": 1}, rounds=21)


@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
@pytest.mark.parametrize("sizes", [(1, 8, 8), (4, 32, 32), (1, 256, 64), (16, 16, 128)], ids=str)
@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell"])
def test_small_cells(race: Race, kind: str, sizes: tuple[int, int, int], training: bool) -> None:
    workload = converted("in a loop", Layer(kind, sizes[0], 50, *sizes[1:]), training, repeats=4)
    race(workload, "training" if training else "inference", 1)
