"""A folder with one small JSON file for each finished run. It holds scores, never any data."""

import hashlib
import json
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from absa.errors import InputError
from absa.io.files import accessing
from absa.io.folder import atomic
from absa.models.registry import resolve
from absa.reproduction.plan import Trial

Record = dict[str, Any]


def write(folder: Path, trial: Trial, results: Record) -> None:
    record = {"corpus": trial.corpus, "model": trial.model, "settings": trial.values, **results}
    digest = hashlib.sha256(json.dumps(trial.values).encode()).hexdigest()[:8]
    path = folder / trial.corpus / f"{trial.system}-{trial.settings.seed}-{digest}.json"
    lines = [f'  "{name}": {json.dumps(value)}' for name, value in record.items()]
    with atomic(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")


class Records:
    """A record answers for a trial by its settings, so changed defaults never reuse old runs."""

    def __init__(self, folder: Path, corpora: list[str]) -> None:
        paths = [path for corpus in corpora for path in sorted((folder / corpus).glob("*.json"))]
        self.all = [_read(path) for path in paths]
        self._by_key: dict[Hashable, Record] = {}
        for trial, record in sorted(self.all, key=lambda each: each[0].tested):
            self._by_key[trial.key] = record

    def find(self, trial: Trial) -> Record | None:
        record = self._by_key.get(trial.key)
        return record if record and (record["test"] or not trial.tested) else None

    def seeds(self, trial: Trial) -> dict[int, Record]:
        """The records of `trial` with whichever seeds it has been run."""
        seeds = sorted({other.settings.seed for other, _ in self.all})
        trials = {s: replace(trial, settings=replace(trial.settings, seed=s)) for s in seeds}
        return {seed: found for seed, each in trials.items() if (found := self.find(each))}


def _read(path: Path) -> tuple[Trial, Record]:
    with accessing(path):
        content = path.read_bytes()
    try:
        record = json.loads(content)
        settings = resolve(record["model"]).restore(record["settings"])
        trial = Trial(record["corpus"], record["model"], settings, bool(record["test"]))
        hash((trial.key, record["dev"]["accuracy"], record["cpu_seconds"]))
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a record ({error!r}); remove it to run it again") from None
    return trial, record
