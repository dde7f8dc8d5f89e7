"""The parity probe and `check` cover the `cuda` back end, and `auto` knows Triton's kernels."""

import re

import pytest
import torch

import absa_kernels as ak
from absa_kernels import backends
from absa_kernels.core import probe, selection
from absa_kernels.diagnostics import check as selfcheck
from absa_kernels.ops.recurrent import cuda as lstm_cuda
from absa_kernels.ops.recurrent.inputs import LSTMInputs
from absa_kernels.ops.recurrent.op import lstm_op
from tests.kernels.cuda.emulation import GPUS, KIB, plans, rounds, small_gpu
from tests.kernels.lstm_cases import Case, Draw

GPU = small_gpu(2, 7200)


@pytest.fixture
def served(monkeypatch):
    """`served()` makes a call under `auto`, with the CPU for a GPU, and says what ran it."""
    monkeypatch.setattr(backends, "preferred", lambda device: ["cuda"])
    monkeypatch.setattr(probe, "DEVICES", ("cpu",))
    monkeypatch.setattr(probe, "_verdicts", {})
    selection.warn_once.cache_clear()
    draw = Draw(Case((2, 1), 21))

    def call():
        with ak.use_backend("auto") as ran:
            draw.ours(**draw.inputs)
        return ran

    return call


def test_the_probe_runs_both_kernels_once(emulate, served):
    with emulate(GPU) as log:
        assert served() == served() == {"cuda"}
        assert log.launches == 3 + 2  # the probe runs forward with and without workspace


@pytest.mark.parametrize("name", ["A100", "H100"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(("hidden", "directions"), [(50, 2), (300, 1), (300, 2), (800, 1)])
def test_few_probes_take_the_paths_of_every_batch_size(emulate, name, dtype, hidden, directions):
    def paths(sentences):
        return [
            (p.clustered, p.slices > 1, rounds(p) > 1, p.group > p.tile, p.chunks > 8 * p.parts)
            if p.tensor_cores
            else (p.clustered, p.slices > 1, rounds(p) > 1, p.group > p.tile)
            for p in plans(sentences, hidden, directions, dtype)
        ]

    weight, probed = torch.empty(4 * hidden, hidden), {}
    with emulate(GPUS[name]):
        for sentences in range(1, 513, 3):
            gates = torch.empty(sentences, 0, directions * 4 * hidden, dtype=dtype)
            x = LSTMInputs(gates, weight, weight_hh_reverse=[None, weight][directions - 1])
            size = lstm_cuda.Plan.sample_size(x)
            assert paths(size) == paths(sentences)
            assert probed.setdefault(str(paths(size)), size) == size
    assert len(probed) <= 12


def test_check_has_a_team_of_an_h100_take_many_steps_both_ways_and_several_groups(emulate):
    found = []
    with emulate(GPUS["H100"]):
        for variant in lstm_op.samples.named.values():
            x = lstm_op.samples.draw(variant, torch.Generator())
            plan = plans(x.tokens().sentences, x.hidden(), x.directions())[0]
            if plan.slices > 1 and x.directions() == 2:
                found.append((int(x.lengths.max()), rounds(plan)))
    assert {(48, 1), (48, 2)} <= set(found)


def test_the_probe_stops_a_fault_that_shows_only_after_many_steps(emulate, served, monkeypatch):
    def spoiled(plan, x, run=lstm_cuda.Plan.recur):
        run(plan, x)
        x.output[:, 30:] = 0

    monkeypatch.setattr(lstm_cuda.Plan, "recur", spoiled)
    with emulate(GPU), pytest.warns(RuntimeWarning, match="'cuda'.*failed its parity probe"):
        assert served() == {"torch"}


def test_the_probe_stops_a_wrong_gradient(emulate, served, monkeypatch):
    def spoiled(plan, x, run=lstm_cuda.Plan.recur_backward):
        run(plan, x)
        x.d_gates[0].zero_()

    monkeypatch.setattr(lstm_cuda.Plan, "recur_backward", spoiled)
    with emulate(GPU), pytest.warns(RuntimeWarning, match="'cuda'.*failed its parity probe"):
        assert served() == {"torch"}


def test_the_probe_stops_a_launch_that_the_driver_refuses(emulate, served):
    gpu = GPU._replace(failing=b"cudaLaunchKernelEx")
    with emulate(gpu), pytest.warns(RuntimeWarning, match="cudaLaunchKernelEx"):
        assert served() == {"torch"}


@pytest.mark.parametrize(
    ("multiprocessors", "wide"), [(1, "skipped"), pytest.param(8, "ok", marks=pytest.mark.slow)]
)
def test_check_runs_every_width_in_every_dtype(emulate, monkeypatch, multiprocessors, wide):
    monkeypatch.setattr(selfcheck, "WORKLOADS", [])
    monkeypatch.setattr(backends, "unavailable", lambda name, _: name != "cuda" and "left out")
    with emulate(small_gpu(multiprocessors, 227 * KIB, threads=128)):
        report = selfcheck.check(torch.device("cpu"), print)
    assert report["passed"]
    for row in report["parity"]:
        hidden = int(re.match(r"\w+ (?:2×)?(\d+)", row["call"])[1])
        fits_one_block = hidden <= (96 if row["dtype"] == "float32" else 64)
        expected = "skipped" if "→" in row["call"] else "ok" if fits_one_block else wide
        assert row["outcome"] == expected, row


def test_triton_is_preferred_exactly_where_its_weights_are_resident():
    kernels = pytest.importorskip("absa_kernels.ops.recurrent.triton")
    assert lstm_cuda._TRITON_WIDEST_RESIDENT == kernels.WIDEST_RESIDENT


@pytest.mark.parametrize("failing", ["cudaGetDeviceCount", "cudaFuncSetAttribute"])
def test_check_fails_for_a_back_end_that_is_built_and_raises(emulate, monkeypatch, failing):
    monkeypatch.setattr(selfcheck, "WORKLOADS", [])
    monkeypatch.setattr(selfcheck, "OPS", {"lstm": selfcheck.OPS["lstm"]})
    monkeypatch.setattr(
        backends, "FUSED", {"cuda": backends.FUSED["cuda"]._replace(devices=("cpu",))}
    )
    monkeypatch.setattr(backends, "info", lambda: {"versions": {}, "backends": ["cuda"]})
    with emulate(GPU._replace(failing=failing.encode())):
        report = selfcheck.check(torch.device("cpu"), print)
    assert not report["passed"]
    served = [row for row in report["parity"] if "proj_size" not in row["reason"]]
    assert all(failing in row["reason"] for row in served)
