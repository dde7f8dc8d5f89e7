import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import torch

from absa_kernels.diagnostics.timings.workload import OURS, Workload, without_tf32
from benchmarks import machine
from benchmarks.publishing import publish
from benchmarks.report import Report

Race = Callable[..., float]

_REPORTS: list[Report] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--strict-targets", action="store_true", help="exit with status 1 if a target is missed"
    )
    parser.addoption(
        "--resume", type=Path, help="keep the whole models' times in this file, and reuse its own"
    )
    parser.addoption(
        "--publish", action="store_true", help="write each file's tables to results/speed/"
    )


@pytest.fixture(params=machine.DEVICES, ids=str)
def device(request: pytest.FixtureRequest) -> Iterator[torch.device]:
    with without_tf32():
        yield request.param


@pytest.fixture(scope="module")
def report(request: pytest.FixtureRequest) -> Iterator[Report]:
    """One for each file. A file in which a test has failed is not published."""
    config, failures = request.config, request.session.testsfailed
    _REPORTS.append(report := Report())
    yield report
    if config.getoption("publish") and request.session.testsfailed == failures:
        name = request.path.stem.removeprefix("test_")
        command = shlex.join(["pytest", *config.invocation_params.args])
        publish(report, name, request.module.__doc__, command)


@pytest.fixture
def race(benchmark: Any, report: Report) -> Race:
    """Checks a workload's parity, times its contenders in turn, and reports and returns the ratio.

    `target` is against the fastest peer, or maps peers to targets of their own and None to the
    fastest of the rest. `on_gpu` takes its place there. A miss is listed when the run ends.
    """

    def run(
        workload: Workload, work: str, target: Any = None, on_gpu: Any = None, rounds: int = 5
    ) -> float:
        def time_peers() -> None:
            for name in workload.contenders:
                if name != OURS:
                    workload.take_over(name)
                    workload.time(name)
            workload.take_over(OURS)

        workload.check()
        workload.warm_up()
        benchmark.pedantic(lambda: workload.time(OURS), setup=time_peers, rounds=rounds)

        target = target if workload.device.type == "cpu" else on_gpu
        targets: dict[Any, Any] = target if isinstance(target, dict) else {None: target}
        title = f"{workload.name}, {work}"
        for peer, least in targets.items():
            name = peer or workload.fastest_peer(ignoring=targets)
            ratio = report.add_race(workload, title, name, least)
        benchmark.extra_info["seconds"] = workload.seconds
        return ratio

    return run


def _misses() -> list[str]:
    return [miss for report in _REPORTS for miss in report.misses]


def pytest_sessionfinish(session: pytest.Session) -> None:
    if _misses() and session.config.getoption("strict_targets") and not session.exitstatus:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any) -> None:
    if not _REPORTS:
        return
    terminalreporter.section("absa_kernels against its peers")
    for report in _REPORTS:
        terminalreporter.write_line(report.render())
    terminalreporter.section(f"missed targets: {len(_misses())}", red=bool(_misses()))
    for miss in _misses():
        terminalreporter.write_line(miss)
