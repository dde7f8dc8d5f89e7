"""`linear` and `highway` on the CPU, at the models' sizes: one row for each token of a batch."""

import copy
import functools
import itertools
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
    elapsed,
    passes,
    review_lengths,
)
from benchmarks.conftest import Race
from benchmarks.report import Report

Function = Callable[..., Tensor]

LAYERS = (64, 64), (256, 256), (384, 1536), (1536, 384), (256, 4000)  # inputs and outputs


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


@pytest.mark.parametrize("work", ["training", "inference", "frozen"])
def test_the_rule_for_converted_layers(report: Report, work: str) -> None:
    """Each time is the best of several, taken in turn. The pinned kernels show what is forgone."""
    ratios: dict[str, list[float]] = {}
    for (width, columns), rows in itertools.product(LAYERS, (1, 4, 32, 128, 1024)):
        stock, x = torch.nn.Linear(width, columns), torch.randn(rows, width, requires_grad=True)
        ours = (ak.freeze if work == "frozen" else ak.convert)(copy.deepcopy(stock))
        steps = [_step(layer, x, work == "training") for layer in (stock, ours, ours)]
        best, cpu = [torch.inf] * 3, torch.device("cpu")
        for _, (index, backend) in itertools.product(range(4), enumerate([None, None, "native"])):
            with ak.use_backend(backend):
                for _ in range(min(1 + 10**9 // (x.numel() * columns), 20)):
                    best[index] = min(best[index], elapsed(steps[index], cpu))
        ratios[f"{rows} × {width}→{columns}"] = [best[0] / seconds for seconds in best[1:]]
    table = [[shape, *(f"{ratio:.2f}×" for ratio in pair)] for shape, pair in ratios.items()]
    report.tables.append((f"nn.Linear, {work}|By the rule|Pinned to the kernels", table))
    report.add_limit(f"nn.Linear, {work}: the slowest", min(ratios.values())[0], least=0.9)


def _step(layer: torch.nn.Module, x: Tensor, training: bool) -> Callable[[], Any]:
    given = [x, *layer.parameters()], [torch.randn_like(layer(x))]
    return functools.partial(
        passes(lambda x: [layer(x)], (lambda _: given) if training else None), x
    )
