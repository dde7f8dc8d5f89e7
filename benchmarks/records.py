"""Long measurements that go on where they stopped."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def resumed(
    path: Path, runs: Iterable[Record], measure: Callable[[Record], Record]
) -> list[Record]:
    """Each run with its results. Those that `path` lacks are measured, and added to it at once."""
    earlier = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    records = []
    for run in runs:
        record = next((each for each in earlier if each.items() >= run.items()), None)
        if record is None:
            record = run | measure(run)
            with path.open("a") as file:
                print(json.dumps(record), file=file)
        records.append(record)
    return records
