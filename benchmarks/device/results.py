"""What a run has found so far, kept on disk so that another run can continue it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# What one row found. `outcome` is "ok", "skipped", "failed", "crashed", "timed out" or "not run".
# There may also be a `reason`, the `seconds` that the row took, and figures of the stage's own.
Result = dict[str, Any]

NOT_RUN: Result = {"outcome": "not run"}


def skipped(reason: str) -> Result:
    return {"outcome": "skipped", "reason": reason}


def failed(reason: str) -> Result:
    return {"outcome": "failed", "reason": reason}


def is_good(result: Result) -> bool:
    return result["outcome"] in ("ok", "skipped")


@dataclass
class Results:
    device: str  # "cpu" or "cuda"
    machine: str = ""  # the hardware and the versions of the software
    stages: dict[str, dict[str, Result]] = field(default_factory=dict)  # by stage, then by row
    seconds: dict[str, float] = field(default_factory=dict)  # that each stage took, over all runs

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text("utf-8")))

    def save(self, path: Path) -> None:
        """Replaces the file in one step, so that a run which is killed leaves a whole one."""
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False), "utf-8")
        draft.replace(path)
