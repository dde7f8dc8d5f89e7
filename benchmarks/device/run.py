"""One run of the command: its stages in turn, with each result written down as it comes."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks.device import ROOT, table
from benchmarks.device.results import NOT_RUN, Result, Results, is_good
from benchmarks.device.stages import Stage
from benchmarks.device.supervisor import START, supervise
from benchmarks.device.worker import Job


@dataclass
class Run:
    folder: Path
    device: str  # "cpu", "cuda" or "cuda:N"
    processes: int
    patience: float  # the factor on every time limit
    retry: bool  # whether to repeat the rows that an earlier run did not pass

    def __post_init__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file, kind = self.folder / "results.json", self.device.partition(":")[0]
        try:
            self.results = Results.load(self._file) if self._file.exists() else Results(kind)
        except (ValueError, TypeError) as error:
            raise SystemExit(f"{self._file} was not written by this command: {error}") from error
        self._expect(self.results.device, kind)
        self._tried: dict[str, set[str]] = {}  # the rows of each stage that this run has done

    def build(self, stage: Stage) -> bool:
        """Runs every time, since the checkout may be bare again. False if there is no device."""
        found: dict[str, Result] = {}
        start = time.monotonic()
        for news in supervise(self._job(stage.rows, stage), 1, stage.seconds * self.patience):
            found |= news
            _show("build", news)
            if machine := news.get("machine", {}).get("machine"):
                self._expect(self.results.machine or machine, machine)
                self.results.machine = machine
        self.results.stages["build"] = found
        self._save("build", time.monotonic() - start)
        return is_good(found.get("machine", NOT_RUN))

    def stage(self, name: str, stage: Stage, *patterns: str) -> None:
        """Does those of its rows that match all the patterns, unless their results stand."""
        rows = self.results.stages.setdefault(name, {})
        listed = bool(rows) and rows.pop(START, None) is None
        done = {row for row, result in rows.items() if self._stands(result)}
        done |= self._tried.setdefault(name, set())

        def wanted(row: str) -> bool:
            return row not in done and all(re.search(pattern, row) for pattern in patterns)

        if listed and not any(map(wanted, rows)):
            return
        seconds, last = stage.seconds * self.patience, time.monotonic()
        if stage.warm_up:  # whatever goes wrong here will go wrong again, and be reported then
            print(f"{name}: compiling", flush=True)
            list(supervise(self._job(stage.warm_up, stage), self.processes, seconds / 2, wanted))
        processes = 1 if stage.alone else self.processes
        for news in supervise(self._job(stage.rows, stage), processes, seconds, wanted):
            for row, result in news.items():
                if result == NOT_RUN and row != START and not wanted(row):
                    rows.setdefault(row, result)
                else:
                    rows[row] = result
            self._tried[name] |= {row for row, result in news.items() if result != NOT_RUN}
            _show(name, news)
            self._save(name, time.monotonic() - last)
            last = time.monotonic()

    def _stands(self, result: Result) -> bool:
        return is_good(result) if self.retry else result != NOT_RUN

    def _job(self, source: str, stage: Stage) -> Job:
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = {"PYTHONPATH": path, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        environment |= {"ABSA_KERNELS_BACKEND": "auto", **_exposing(self.device)}
        if not stage.alone:
            environment["OMP_NUM_THREADS"] = "1"
        log, limit = self.folder / "log.txt", stage.row_seconds * self.patience
        return Job(source, self.results.device, environment, log, limit)

    def _save(self, stage: str, seconds: float) -> None:
        self.results.seconds[stage] = self.results.seconds.get(stage, 0) + seconds
        self.results.save(self._file)
        (self.folder / "table.md").write_text(table.render(self.results), "utf-8")

    def _expect(self, earlier: str, now: str) -> None:
        if earlier != now:
            raise SystemExit(
                f"{self._file} holds a run on {earlier}, and this is {now}: choose another --out"
            )


def _exposing(device: str) -> dict[str, str]:
    """The variables under which `device` is the only GPU, or under which there is none."""
    if device == "cpu":
        return {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1"}
    variables = {"TRITON_INTERPRET": "0"}
    if index := device.partition(":")[2]:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        chosen = [index] if visible is None else visible.split(",")[int(index) :][:1]
        variables["CUDA_VISIBLE_DEVICES"] = "".join(chosen)
    return variables


def _show(stage: str, news: Mapping[str, Result]) -> None:
    for row, result in news.items():
        if result != NOT_RUN:
            parts = stage, row, result["outcome"], table.short_reason(result)
            print(": ".join(filter(None, parts)), flush=True)
