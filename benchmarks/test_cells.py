"""`Recurrent` against a loop, TorchScript and a compiled step, and against our own LSTM.

A size is batch × length, input → hidden, and a time is the median of nine rounds, in ms. Training
is forward, a mean of squares, and the parameters' gradients.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import nn

import absa_kernels as ak
from absa_kernels.backends.internals import tree_leaves
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree, seeded
from benchmarks import machine
from benchmarks.cells import CELLS, Cell, Loop, PlainLSTM, Size
from benchmarks.records import Record, resumed
from benchmarks.report import Report

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = 9
WORK = "training", "inference"
PEERS = "Loop", "TorchScript", "Compiled step"
BUILT_IN = "Our LSTM"
LSTM_SIZES = (32, 100, 64, 128), (16, 64, 256, 512), (64, 200, 16, 32), (1, 200, 80, 256)


def example(cell: Cell, batch: int, length: int, width: int, hidden: int) -> tuple[Any, ...]:
    state = [torch.rand(batch, hidden) for _ in range(cell.states)]
    return torch.randn(length, batch, width), state, cell.context(batch, hidden)


def contender(layer: Callable[..., Any], owner: nn.Module, work: str) -> Callable[[Any], Any]:
    """Training is forward, a mean of squares, and the gradients of the parameters."""

    def run(arguments: Any) -> list[torch.Tensor]:
        with torch.set_grad_enabled(work == "training"):
            results = tree_leaves(layer(*arguments))
        if work == "inference":
            return results
        loss: Any = sum(each.square().mean() for each in results)
        return [*results, *torch.autograd.grad(loss, list(owner.parameters()))]

    return run


def medians(contenders: dict[str, Any], arguments: Any, calls: int = 1) -> Record:
    """A round has so many `calls`."""
    start = time.perf_counter()
    contenders[OURS](arguments)
    first = time.perf_counter() - start
    for _ in range(3):  # TorchScript profiles a few calls before it optimises
        for each in contenders.values():
            each(arguments)
    workload = Workload(
        "", torch.device("cpu"), [arguments] * calls, contenders, lambda: None, 0, 0
    )
    workload.race(ROUNDS)
    return {name: workload.median(name) / calls for name in contenders} | {"first call": first}


@pytest.fixture(scope="module")
def records(request: pytest.FixtureRequest, tmp_path_factory: Any, report: Report) -> Any:
    path = request.config.getoption("resume") or tmp_path_factory.mktemp("cells") / "times.jsonl"
    yield path
    found = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    summarise(report, [r for r in found if "cell" in r and r["machine"] == machine.here()])


def measure(path: Path, cell: str, size: Size, work: str, run: Callable[[], Record]) -> None:
    key = {"cell": cell, "size": list(size), "work": work, "machine": machine.here()}
    with seeded():
        resumed(path, [key], lambda _: run())


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("name", CELLS)
def test_cell(records: Path, name: str, work: str) -> None:
    kind, size = CELLS[name]

    def run() -> Record:
        torch.compiler.reset()
        cell = kind(*size[2:]).train(work == "training")
        compiled: Any = torch.compile(cell)
        layers = Loop(cell), torch.jit.script(Loop(cell)), Loop(compiled), ak.Recurrent(cell)
        contenders = [contender(layer, cell, work) for layer in layers]
        found = medians(dict(zip([*PEERS, OURS], contenders, strict=True)), example(cell, *size))
        short = example(cell.eval(), size[0], 12, *size[2:])  # since rounding grows with each step
        assert_agree(contenders[-1](short), contenders[0](short))
        assert "fused" in layers[-1].explain()
        return found

    measure(records, name, size, work, run)


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("size", LSTM_SIZES, ids=str)
def test_plain_lstm(records: Path, size: Size, work: str) -> None:
    def run() -> Record:
        cell, lstm = PlainLSTM(*size[2:]), ak.LSTM(*size[2:])
        built_in = contender(lambda x, s, _: lstm(x, (s[0][None], s[1][None])), lstm, work)
        contenders = {OURS: contender(ak.Recurrent(cell), cell, work), BUILT_IN: built_in}
        return medians(contenders, example(cell, *size), calls=10)  # since one takes 1 ms

    measure(records, "Plain LSTM", size, work, run)


def summarise(report: Report, records: list[Record]) -> None:
    def row(record: Record, names: Any, ratio: float) -> list[str]:
        size = "{} × {}, {} → {}".format(*record["size"])
        times = [f"{1e3 * record[name]:.3g}" for name in names]
        return [record["cell"], size, record["work"], *times, f"{ratio:.2f}×"]

    cells = [(r, min(r[peer] for peer in PEERS) / r[OURS]) for r in records if BUILT_IN not in r]
    plain = [(r, r[OURS] / r[BUILT_IN]) for r in records if BUILT_IN in r]
    for found, names, last in (cells, PEERS, "Over the fastest"), (plain, [BUILT_IN], "Time taken"):
        headings = "|".join(["Cell", "Size", "Work", *names, "Recurrent", last])
        report.tables += [(headings, [row(r, [*names, OURS], x) for r, x in found])] * bool(found)
    for work, least in zip(WORK, (4.5, 4), strict=True):
        if ratios := [ratio for record, ratio in cells if record["work"] == work]:
            report.add_mean(f"Recurrent, {work}", ratios, least)
        if ratios and work == "training":
            report.add_limit("Recurrent, training: the least", min(ratios), least=2.5)
    if plain:
        report.add_limit(
            "An LSTM as a cell, over ours: the worst", max(x for _, x in plain), most=1.4
        )
    if records:
        report.add_limit("Recurrent: first call, s", max(r["first call"] for r in records), most=3)
