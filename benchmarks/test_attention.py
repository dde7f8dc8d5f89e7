"""Attention at the papers' sizes.

The input is padded. The peers are vectorised PyTorch with a ready-made mask, eager and compiled.

The alternating rows time attention as a training step meets it, with a call of the other side
before each timed one. That costs in two ways. Python's part runs from cold caches, and takes 20 to
80% longer. And freeing our results can make glibc give back memory that the peer has just freed,
which is charged to us. To prevent that, set
`MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_MMAP_THRESHOLD_=33554432`.
"""

import os
from functools import partial
from typing import Any

import pytest
import torch

from absa_kernels.diagnostics.timings.attention import (
    additive_orthogonal,
    dot,
    orthogonal,
)
from absa_kernels.diagnostics.timings.workload import OURS, Workload, elapsed
from benchmarks import machine
from benchmarks.conftest import Race
from benchmarks.report import Report

both_passes = pytest.mark.parametrize("backward", [False, True], ids=["forward", "both"])


class Alternating(Workload):
    """Each timed call follows one of eager PyTorch, or of ours."""

    def _round(self, name: str) -> float:
        seconds = 0.0
        for batch in self.batches:
            self.contenders["eager" if name == OURS else OURS](batch)
            seconds += elapsed(partial(self.contenders[name], batch), self.device)
        return seconds


def in_a_step(workload: Workload) -> Workload:
    """The same work as a training step meets it: given `mask=`, and with other work in between."""
    for batch in workload.batches:
        batch.layout.clear()
        batch.layout["mask"] = ~batch.padding.squeeze(1)
    workload.name += ", masked and alternating"
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:  # or freeing our results may return the peer's too
        workload.name += ", without trimming"
    return Alternating(**vars(workload))


def name(backward: bool) -> str:
    return "forward+backward" if backward else "forward"


@both_passes
def test_additive(race: Race, device: torch.device, backward: bool) -> None:
    workload = additive_orthogonal(25, 5, 300, backward, device, compiled=True)
    race(workload, name(backward), *((5, 3) if backward else ()))


def test_additive_large(race: Race, report: Report, device: torch.device) -> None:
    workload = additive_orthogonal(256, 13, 300, True, device, compiled=True)
    race(workload, name(True), 15, rounds=2)
    if device.type == "cpu":
        batch = workload.batches[0]
        held = {
            name: machine.peak_bytes(partial(contender, batch))
            for name, contender in workload.contenders.items()
        }
        share = held.pop(OURS) / min(held.values())
        report.add_limit(f"{workload.name}: peak memory over the leanest peer's", share, most=0.25)


@both_passes
@pytest.mark.parametrize("model", ["mn", "tnet-att"])
def test_dot_supervised(race: Race, device: torch.device, backward: bool, model: str) -> None:
    width, own_values = (300, True) if model == "mn" else (100, False)
    workload = dot(64, width, own_values, True, backward, device, compiled=True)
    race(workload, name(backward), *((2, 3) if backward else ()), rounds=11)


@both_passes
def test_dot(race: Race, device: torch.device, backward: bool) -> None:
    workload = dot(64, 300, True, False, backward, device, compiled=device.type == "cuda")
    race(workload, name(backward), rounds=11)


@both_passes
def test_penalty_alone(race: Race, device: torch.device, backward: bool) -> None:
    race(orthogonal(25, 5, backward, device, compiled=True), name(backward), rounds=11)


@pytest.mark.parametrize(
    ("make", "target"),
    [
        pytest.param(partial(additive_orthogonal, 25, 5, 300), 5.5, id="additive"),
        pytest.param(partial(dot, 64, 300, True, True), 2.5, id="mn"),
        pytest.param(partial(dot, 64, 100, False, True), 2.5, id="tnet-att"),
        pytest.param(partial(orthogonal, 25, 5), 1.5, id="penalty"),
    ],
)
def test_in_a_step(race: Race, device: torch.device, make: Any, target: float) -> None:
    race(in_a_step(make(True, device, compiled=True)), name(True), target, rounds=11)
