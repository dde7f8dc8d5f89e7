"""`python -m absa_kernels check`, on the CPU and with small workloads."""

import json
from functools import partial

import pytest
import torch

from absa_kernels.__main__ import main
from absa_kernels.backends import triton
from absa_kernels.backends.status import Status
from absa_kernels.diagnostics import check as selfcheck
from absa_kernels.diagnostics.timings import lstm
from absa_kernels.ops.recurrent import native as lstm_kernels

STATUS = triton.status
COMMAND = ["check", "--device", "cpu"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(selfcheck, "_ROUNDS", 1)
    monkeypatch.setattr(selfcheck, "WORKLOADS", [partial(lstm.lstm, 2, 3, 4, 1, True)])
    monkeypatch.setattr(triton, "status", lambda: Status(True, False, "too slow interpreted"))


def only(monkeypatch, name, **changes):
    monkeypatch.setattr(selfcheck, "FORMS", {name: selfcheck.FORMS[name]._replace(**changes)})


def run(capsys):
    code = main([*COMMAND, "--json"])
    printed = capsys.readouterr()
    report = json.loads(printed.out, parse_constant=pytest.fail)
    assert report["passed"] == (code == 0)
    return report, printed.err


def test_every_back_end_that_runs_here_is_checked_and_the_rest_explained(capsys):
    report, tables = run(capsys)
    assert report["passed"]
    assert [row["backend"] for row in report["parity"]] == ["native"] * 18 + ["torch"] * 18
    assert all(0 < row["error"] <= row["limit"] for row in report["parity"])
    assert "triton    not checked: too slow interpreted" in tables
    assert tables.endswith("passed: native, torch\n")

    (timing,) = report["timings"]
    times = timing["microseconds"]
    assert timing["backends"] == ["native"]
    assert timing["speedup"] == pytest.approx(times[timing["fastest_peer"]] / times["absa_kernels"])


def test_interpreted_triton_is_checked_too(monkeypatch, capsys):
    if not (STATUS().available and triton.interpreting()):
        pytest.skip("Triton is not interpreting")
    monkeypatch.setattr(triton, "status", STATUS)
    only(monkeypatch, "Sparse alone, padded")
    assert main(COMMAND) == 0
    assert capsys.readouterr().out.endswith("passed: native, triton, torch\n")


@pytest.mark.parametrize(
    ("factor", "message"),
    [(1.1, "failed in result 0"), (torch.nan, "not finite"), (None, "failed: TypeError")],
)
def test_a_faulty_kernel_fails_it(monkeypatch, capsys, factor, message):
    def spoiled(*arguments, forward=lstm_kernels.Plan.forward):
        output, *rest = forward(*arguments)
        return output * factor, *rest

    monkeypatch.setattr(lstm_kernels.Plan, "forward", spoiled)
    only(monkeypatch, "LSTM 2×50, padded")
    report, tables = run(capsys)
    assert not report["passed"]
    assert [row["outcome"] for row in report["parity"]] == ["failed"] * 3 + ["ok"] * 3
    assert report["timings"][0]["outcome"] == "failed"
    assert message in tables


def test_a_size_that_a_back_end_refuses_is_skipped(monkeypatch, capsys):
    def refusal(x):
        return "too wide" if x.hidden() > 4 else None

    monkeypatch.setattr(lstm_kernels, "refusal", refusal, raising=False)
    only(monkeypatch, "LSTM 2×50, padded")
    report, tables = run(capsys)
    assert report["passed"]
    assert tables.count("skipped: too wide") == 3


@pytest.mark.parametrize(
    ("device", "message"),
    [("gpu", "is not cpu, cuda or cuda:N"), ("cuda:x", "is not cpu"), ("cuda:99", "no cuda:99")],
)
def test_a_bad_device_is_named(capsys, device, message):
    with pytest.raises(SystemExit):
        main(["check", "--device", device])
    assert message in capsys.readouterr().err
