"""`linear` and `highway` on the CPU, at the models' sizes: one row for each token of a batch."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import (
    OURS,
    Workload,
    assert_agree,
    passes,
    review_lengths,
)
from benchmarks.conftest import Race

Function = Callable[..., Tensor]


def workload(
    name: str, functions: dict[str, Function], draw: Callable[[int], list[Tensor]], products: int
) -> Workload:
    """`draw(rows)` gives the arguments. The first is `[rows, D]`, as is the result."""
    torch.manual_seed(0)
    drawn = [draw(int(lengths.sum())) for lengths in review_lengths(25)]
    batches = [(given, torch.randn_like(given[0])) for given in drawn]

    def contender(function: Function) -> Any:
        return passes(
            lambda batch: [function(*batch[0])],
            lambda batch: ([x for x in batch[0] if x.requires_grad], batch[1:]),
        )

    contenders = {label: contender(function) for label, function in functions.items()}

    def check() -> None:
        assert_agree(contenders[OURS](batches[0]), contenders["eager"](batches[0]))

    tokens, width = sum(len(given[0]) for given in drawn), drawn[0][0].shape[1]
    flops = 6 * products * tokens * width**2
    return Workload(name, torch.device("cpu"), batches, contenders, check, tokens, flops)


def leaves(*shapes: tuple[int, ...]) -> list[Tensor]:
    return [(torch.randn(shape) / 10).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("zeros", [0, 0.5])
def test_linear(race: Race, zeros: float) -> None:
    def draw(rows: int) -> list[Tensor]:
        input, *parameters = leaves((rows, 300), (300, 300), (300,))
        return [dropout(input.detach(), zeros).requires_grad_(), *parameters]

    functions: dict[str, Function] = {OURS: ak.linear, "eager": linear}
    name = "linear, batch 25, 300→300" + (f", after dropout of {zeros}" if zeros else "")
    race(workload(name, functions, draw, 1), "forward+backward")


def test_highway(race: Race) -> None:
    def stock(x: Tensor, weight: Tensor, shift: Tensor, *rest: Tensor) -> Tensor:
        gate_weight, gate_bias, scale = rest
        gate = linear(x, gate_weight, gate_bias).sigmoid()
        return scale[:, None] * torch.lerp(x, torch.addmm(shift, x, weight.T).tanh(), gate)

    def draw(rows: int) -> list[Tensor]:
        return [*leaves((rows, 100), (100, 100), (rows, 100), (100, 100), (100,)), torch.rand(rows)]

    compiled = torch.compile(stock, fullgraph=True, dynamic=True)
    functions: dict[str, Function] = {OURS: ak.highway, "eager": stock, "torch.compile": compiled}
    race(workload("highway, batch 25, width 100", functions, draw, 2), "forward+backward")
