"""Running the trials that have no record yet, side by side."""

import json
import multiprocessing
import os
import platform
import signal
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from absa.errors import InputError
from absa.evaluation.metrics import constant_note
from absa.evaluation.significance import bootstrap
from absa.inference.saving import Report
from absa.io.folder import check_writable
from absa.models.corpus import Sources
from absa.reproduction import records
from absa.reproduction.papers import Paper
from absa.reproduction.plan import Trial
from absa.settings import GROUPS
from absa.training.run import Run
from absa_kernels import __version__


@dataclass(frozen=True)
class Runner:
    paper: Paper
    data: Path
    vectors: Path
    out: Path
    device: torch.device

    def run(self, trials: Sequence[Trial], jobs: int) -> Iterator[str]:
        """Record each trial as it ends, and yield a line about it."""
        files = {file for trial in trials for file in self._files(trial) if file}
        if missing := sorted(str(file) for file in files | {self.vectors} if not file.is_file()):
            raise InputError(f"cannot find {', '.join(missing)}")
        check_writable(self.out, (), overwrite=False)
        groups: dict[Hashable, list[Trial]] = {}
        for trial in trials:
            groups.setdefault(trial.baseline_key, []).append(trial)
        if (jobs := min(jobs, len(groups))) == 1:
            for group in groups.values():
                yield from self._run_group(group)
            return

        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
            try:
                running = [pool.submit(self._run_group, group) for group in groups.values()]
                for done in as_completed(running):
                    yield from done.result()
            except BrokenProcessPool:
                raise InputError("a run was killed, perhaps for memory; lower --jobs") from None
            finally:  # or an interruption would wait for every run
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()

    def _files(self, trial: Trial) -> tuple[Path, Path | None, Path | None]:
        corpus = self.paper.corpora[trial.corpus]
        dev = self.data / corpus.dev if corpus.dev else None
        return self.data / corpus.train, dev, self.data / corpus.test if trial.tested else None

    def _run_group(self, trials: list[Trial]) -> list[str]:
        """Trials with one baseline. Each is charged the time that it adds to those before it."""
        start, first, lines = time.process_time(), trials[0], []
        values = first.config.values
        del values["embedding_size"]  # the vector file decides it
        run = Run(first.model, values, Sources(*self._files(first), self.vectors), self.device)
        for trial in trials:
            pss = {k: v for k, v in vars(trial.config.settings).items() if GROUPS.get(k) == "pss"}
            report = run.score(run.fit(**pss))
            results = _results(report.metrics)
            if trial.tested and trial.config.settings.pss:
                results["pss"]["p_value"] = _p_values(run.score(run.fit(pss=None)), report)
            seconds, start = time.process_time() - start, time.process_time()
            results = json.loads(json.dumps(results), parse_float=lambda x: round(float(x), 6))
            records.write(self.out, trial, results | {"cpu_seconds": round(seconds, 1)})
            line = f"{trial}: dev accuracy {results['dev']['accuracy']:.1%}, {seconds:.0f} s"
            lines.append(line + constant_note(results["dev"]))
        return lines


def _start_worker() -> None:
    """One thread each, and no life after the parent, which alone answers Ctrl-C."""

    def follow(parent: Any) -> None:
        parent.join()
        os._exit(1)

    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, args=[multiprocessing.parent_process()], daemon=True).start()


def _results(metrics: dict[str, Any]) -> records.Record:
    return {name: metrics[name] for name in ("dev", "test", "pss") if name in metrics} | {
        "aspects": {role: part["aspects"] for role, part in metrics["data"].items()},
        "best_epoch": metrics["best_epoch"],
        "epochs": len(metrics["history"]),
        "ran_on": f"absa-kernels {__version__}, {metrics['backend']}, torch {torch.__version__}",
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
    }


def _p_values(baseline: Report, method: Report) -> dict[str, float]:
    """Worked out now, as a record keeps no predictions."""
    pairs = zip(baseline.predictions or (), method.predictions or (), strict=True)
    comparison = bootstrap([(a.text, str(a.gold), a.label, b.label) for a, b in pairs])
    return {metric: comparison[metric]["p_value"] for metric in ("accuracy", "macro_f1")}
