"""Whole models from other projects, converted and frozen.

The models are unmodified, and `benchmarks/third_party.py` says how to install them. Every ratio is
to the stock model. Training is forward, loss and backward, with dropout on and no optimiser.
Outputs and gradients are first checked against stock's with dropout off. MiniLM, DistilGPT2 and T5
have their trained weights, and show int8's error in brackets. A row has as few as three rounds, and
can move by a third between runs. Each processor has a table, from its own last run.
"""

import contextlib
import copy
import functools
import itertools
import json
import signal
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import absa_kernels as ak
from absa_kernels.core import replay
from absa_kernels.diagnostics.timings.workload import Workload, assert_agree, elapsed, seeded
from benchmarks import machine, runtimes
from benchmarks.records import Record, resumed
from benchmarks.report import Report
from benchmarks.third_party import MODELS, Case

pytestmark = pytest.mark.filterwarnings("ignore")

SECONDS = 5  # of timing for each record, after at least three rounds
PATIENCE = 150  # seconds for a peer to get ready


def trainer(case: Case, model: nn.Module, call: Any = None) -> Callable[[], list[Tensor]]:
    """Forward, the loss and backward. It gives the output and all gradients."""

    def step() -> list[Tensor]:
        model.zero_grad()
        case.loss(output := (call or case.call)(model, *case.inputs)).backward()
        return [output, *(weight.grad for weight in model.parameters() if weight.grad is not None)]

    return step


def server(case: Case, model: nn.Module, call: Any = None) -> Callable[[], Tensor]:
    return torch.no_grad()(functools.partial(call or case.call, model, *case.inputs))


def timed(**contenders: Callable[[], Any]) -> Record:
    """The median seconds of each, over rounds in which they take turns."""
    runs: dict[str, Any] = {name: lambda _, run=run: run() for name, run in contenders.items()}
    workload = Workload("", torch.device("cpu"), [None], runs, lambda: None, 0, 0)
    once = []
    for run in contenders.values():  # a short call is warmed up until it has been recorded
        spent: list[float] = []
        while len(spent) <= replay.PATIENCE and (len(spent) < 2 or sum(spent) < 1):
            spent.append(elapsed(run, workload.device))
        once.append(min(spent))
    workload.batches = [None] * max(int(0.1 / min(once)), 1)
    each = sum(seconds * (1 + len(workload.batches)) + 0.08 for seconds in once)
    for _, name in itertools.product(range(min(max(int(SECONDS / each), 3), 9)), runs):
        workload.take_over(name)
        workload.time(name)
    return {name: workload.median(name) / len(workload.batches) for name in runs}


def training(case: Case) -> Record:
    """Results are compared in `eval()` mode, since dropout draws other masks."""
    stock, ours = case.model.eval(), ak.convert(copy.deepcopy(case.model))
    steps = {"stock": trainer(case, stock), "converted": trainer(case, ours)}
    found = [step() for step in steps.values()]
    assert_agree(*([output, torch.cat([g.flatten() for g in rest])] for output, *rest in found))
    stock.train(), ours.train()
    return timed(**steps)


def serving(case: Case) -> Record:
    def quantised() -> Tensor:
        torch.backends.mha.set_fastpath_enabled(False)  # which fails on quantised layers
        try:
            return run_quantised()
        finally:
            torch.backends.mha.set_fastpath_enabled(True)

    stock = case.model.eval()
    run_quantised = server(case, torch.ao.quantization.quantize_dynamic(stock))
    runs = {"stock": server(case, stock), "quantize_dynamic": quantised}
    for name, dtype in ("frozen", None), ("int8", torch.int8):
        runs[name] = server(case, ak.freeze(copy.deepcopy(stock), dtype))
    exact = runs["stock"]()
    assert_agree([runs["frozen"]()], [exact])
    try:
        quantised()
    except AttributeError:  # the model uses something that only a float layer has
        del runs["quantize_dynamic"]
    errors = {name: float((run() - exact).norm() / exact.norm()) for name, run in runs.items()}
    return timed(**runs) | {"errors": errors if case.trained else {}}


def compiled(case: Case, runner: Any, training: bool) -> Record:
    torch.compiler.reset()
    model = case.model.train(training)
    return beside_stock(runner(case, model), lambda: runner(case, model, torch.compile(case.call)))


def onnx_runtime(case: Case, path: Path) -> Record:
    class Whole(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = case.model

        def forward(self, *inputs: Tensor) -> Tensor:
            return case.call(self.model, *inputs)

    def export() -> Callable[[], Any]:
        import onnx

        inputs = {f"x{index}": each.numpy() for index, each in enumerate(case.inputs)}
        save = functools.partial(torch.onnx.export, Whole().eval(), case.inputs, path)
        try:
            save(input_names=[*inputs], dynamo=False)  # which is much the quicker
        except RuntimeError:
            save(input_names=[*inputs], dynamo=True)
        used = {each.name: inputs[each.name] for each in onnx.load(path).graph.input}
        run: Any = runtimes.onnx_runtime(path, used, torch.get_num_threads())
        return functools.partial(run, None)

    return beside_stock(server(case, case.model.eval()), export)


def beside_stock(stock: Callable[[], Any], prepare: Callable[[], Callable[[], Any]]) -> Record:
    try:
        with deadline():
            (peer := prepare())()
    except OutOfPatience:
        return {"failure": f"over {PATIENCE} s"}
    except Exception as error:
        return {"failure": "fails", "reason": str(error)[:300]}
    return timed(stock=stock, peer=peer)


class OutOfPatience(BaseException):
    """No compiler catches it."""


@contextlib.contextmanager
def deadline() -> Iterator[None]:
    def give_up(*_: Any) -> None:
        raise OutOfPatience

    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


# `-k "training or serving"` leaves out torch.compile and ONNX Runtime, which are slow to set up.
# With `--resume FILE`, a run goes on where it stopped, and several runs fill one table.
WORK: dict[str, Callable[[Case, Path], Record]] = {
    "training": lambda case, _: training(case),
    "serving": lambda case, _: serving(case),
    "onnx": lambda case, folder: onnx_runtime(case, folder / "model.onnx"),
    "compile_forward": lambda case, _: compiled(case, server, False),
    "compile_backward": lambda case, _: compiled(case, trainer, True),
}


@pytest.fixture(scope="module")
def records(request: pytest.FixtureRequest, tmp_path_factory: Any, report: Report) -> Any:
    path = request.config.getoption("resume") or tmp_path_factory.mktemp("whole") / "times.jsonl"
    yield path
    if path.exists():
        kept = list(map(json.loads, path.read_text().splitlines()))
        for name in dict.fromkeys(each["machine"] for each in kept):
            own = report if name == machine.here() else Report()
            summarise(own, [each for each in kept if each["machine"] == name])
            if own is not report:
                ((headings, rows),) = own.tables
                report.elsewhere[name] = [headings.split("|"), *rows]


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("model", MODELS)
def test_model(records: Path, tmp_path: Path, model: str, work: str) -> None:
    def measure(run: Record) -> Record:
        try:
            with seeded():
                case = MODELS[model]()
        except ModuleNotFoundError as error:
            pytest.skip(f"{error}: see benchmarks/third_party.py")
        return WORK[work](case, tmp_path)

    resumed(records, [{"model": model, "work": work, "machine": machine.here()}], measure)


def summarise(report: Report, records: list[Record]) -> None:
    """Every ratio is to the stock model in the same rounds, except for that of `best`."""
    columns = {  # a heading's record, contender and target
        "Training: convert": ("training", "converted", 1.8),
        "Training: torch.compile": ("compile_backward", "peer", 0),
        "Inference: freeze": ("serving", "frozen", 1.7),
        "Inference: torch.compile": ("compile_forward", "peer", 0),
        "ONNX Runtime": ("onnx", "peer", 0),
        "int8: freeze": ("serving", "int8", 0),
        "quantize_dynamic": ("serving", "quantize_dynamic", 0),
        "int8 over the faster of quantize_dynamic and stock": ("serving", "best", 1.3),
    }
    found = {(each["model"], each["work"]): each for each in records}
    ratios: dict[str, list[float]] = {heading: [] for heading in columns}
    rows = []
    for model in dict.fromkeys(model for model, _ in found):
        stock = (found.get((model, work), {}).get("stock") for work in ("training", "serving"))
        row = [model, " / ".join(f"{1e3 * seconds:.0f}" if seconds else "" for seconds in stock)]
        for heading, (work, name, target) in columns.items():
            record = found.get((model, work), {})
            if (ratio := _ratio(record, name)) is None:
                row.append(record.get("failure", "fails" if record else ""))
                continue
            ratios[heading].append(ratio)
            error = record.get("errors", {}).get(name) if not target else None
            row.append(f"{ratio:.2f}×" + (f" ({error:.1%})" if error else ""))
            if target and name != "best" and ratio < 0.95:
                report.add_limit(f"{model}, {heading}", ratio, least=0.95)
            if error and name == "int8":
                report.add_limit(f"{model}: int8's error, in percent", 100 * error, most=3)
        rows.append(row)
    means = [f"{statistics.geometric_mean(own):.2f}×" if own else "" for own in ratios.values()]
    rows.append(["Geometric mean", "", *means])
    report.tables.append(("|".join(["Model", "Stock training / inference, ms", *columns]), rows))
    for heading, (_, _, target) in columns.items():
        if target and ratios[heading]:
            report.add_mean(f"whole models, {heading}", ratios[heading], target)


def _ratio(record: Record, name: str) -> float | None:
    if name == "best" and "int8" in record:
        return min(record["stock"], record.get("quantize_dynamic", torch.inf)) / record["int8"]
    return record["stock"] / record[name] if name in record else None
