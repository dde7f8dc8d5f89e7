"""Frozen recurrent layers against ONNX Runtime and OpenVINO.

Each runtime is tried on one thread and on all. ONNX has no projected LSTM, and ONNX Runtime's int8
leaves a GRU in float32. Without VNNI it adds bytes in sums that saturate, so it errs far more than
we do. An error is that of the output against float32.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest
import torch

import absa_kernels
from absa_kernels.core import memory
from absa_kernels.core.packed import Sample
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree
from benchmarks import runtimes
from benchmarks.conftest import Race
from benchmarks.layers import STOCK, USES, calling, converted
from benchmarks.report import Report

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")

EXPORTABLE = [use for use, layer in USES.items() if not layer.projection]  # ONNX has no projection

_ratios: dict[torch.dtype, list[float]] = defaultdict(list)


def frozen(use: str, dtype: torch.dtype) -> Workload:
    workload = converted(use, USES[use], training=False)
    workload.contenders[OURS] = calling(absa_kernels.freeze(USES[use].stock(), dtype), USES[use])
    return workload


def on_each_thread_count(name: str, runtime: Any, *arguments: Any) -> dict[str, Any]:
    """A short call can be faster on one thread, so a peer gets both tries."""
    return {
        name: runtime(*arguments, torch.get_num_threads()),
        f"{name}, 1 thread": runtime(*arguments, 1),
    }


@pytest.mark.parametrize("use", USES)
def test_float32(race: Race, report: Report, tmp_path: Path, use: str) -> None:
    workload = frozen(use, torch.float32)
    batch, path = workload.batches[0], tmp_path / "layer.onnx"
    if use in EXPORTABLE:
        inputs = runtimes.export(USES[use].stock().eval(), batch, path)
        peers = on_each_thread_count("ONNX Runtime", runtimes.onnx_runtime, path, inputs)
        peers |= on_each_thread_count("OpenVINO", runtimes.openvino, path, inputs)
        for run in peers.values():
            assert_agree([torch.tensor(run(batch)[0])], workload.contenders[STOCK](batch))
        workload.contenders |= peers
    _ratios[torch.float32].append(race(workload, "frozen", 1))
    if len(_ratios[torch.float32]) == len(USES):
        report.add_mean("freeze, float32", _ratios[torch.float32], 1.4)


@pytest.mark.parametrize("use", EXPORTABLE)
def test_int8(race: Race, report: Report, tmp_path: Path, use: str) -> None:
    workload = frozen(use, torch.int8)
    batch, path = workload.batches[0], tmp_path / "layer.onnx"
    inputs = runtimes.export(USES[use].stock().eval(), batch, path)
    name, path = "ONNX Runtime int8", runtimes.quantised(path)
    (exact,) = workload.contenders.pop(STOCK)(batch)
    workload.contenders |= on_each_thread_count(name, runtimes.onnx_runtime, path, inputs)

    def error(contender: str) -> float:
        output = torch.as_tensor(workload.contenders[contender](batch)[0])
        return float((output - exact).norm() / exact.norm())

    def check() -> None:
        assert error(OURS) < 0.02

    workload.check = check
    _ratios[torch.int8].append(race(workload, "frozen in int8", 1))
    if USES[use].kind == "LSTM":  # it leaves a GRU in float32
        what = f"{use}: int8's error ({error(OURS):.2%}) over ONNX Runtime's"
        report.add_limit(what, error(OURS) / error(name), most=1)
    if len(_ratios[torch.int8]) == len(EXPORTABLE):
        report.add_mean("freeze, int8", _ratios[torch.int8], 1.5)


def test_the_check_for_changed_weights(race: Race, monkeypatch: pytest.MonkeyPatch) -> None:
    """It should add under 5% to the shortest call."""
    layer, workload = USES["streaming step"], frozen("streaming step", torch.float32)
    batch = workload.batches[0]
    monkeypatch.setattr(Sample, "of", lambda tensor, _: Sample(tensor))  # with no values to compare
    monkeypatch.setattr(memory, "watch", lambda read, module: bool)
    unchecked = calling(absa_kernels.freeze(layer.stock()), layer)
    workload.contenders = {OURS: workload.contenders[OURS], "without the check": unchecked}
    workload.check = lambda: assert_agree(*[run(batch) for run in workload.contenders.values()])
    race(workload, "frozen", 1 / 1.05, rounds=40)
