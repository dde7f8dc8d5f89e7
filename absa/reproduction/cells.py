"""Summaries over seeds, as the cells of a Markdown table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from absa.evaluation.metrics import constant_heads
from absa.evaluation.significance import interval
from absa.reproduction.records import Record

Seeds = dict[int, Record]
Row = Sequence[object]
NONE = "–"


def table(title: str, head: str, rows: Iterable[Row]) -> str:
    """Nothing, if there are no rows."""
    body = [" | ".join(map(str, row)) for row in rows]
    rule = " | ".join("---" for _ in head.split("|"))
    lines = [f"| {line} |" for line in (head, rule, *body)]
    return "\n".join([f"### {title}", "", *lines]) if body else ""


def values(runs: Seeds, *keys: str) -> list[float]:
    """What lies under the nested `keys`, in each record that has it."""
    found: list[Any] = list(runs.values())
    for key in keys:
        found = [each[key] for each in found if each.get(key) is not None]
    return found


def mean(runs: Seeds, *keys: str, digits: int = 3) -> str:
    found = values(runs, *keys)
    return f"{np.mean(found):.{digits}f}" if found else NONE


def percent(runs: Seeds, *keys: str) -> str:
    """With several seeds: the mean, the standard deviation and their number."""
    found = 100 * np.array(values(runs, *keys))
    if len(found) < 2:
        return f"{found[0]:.2f}" if len(found) else NONE
    return f"{found.mean():.2f} ± {found.std(ddof=1):.2f} ({len(found)})"


def score(runs: Seeds, *keys: str) -> str:
    """A test score in percent, which says so if the head behind it was constant in any run."""
    if not (tests := [record["test"] for record in runs.values()]):
        return "not run"
    head = "detection" if keys[0] in ("detection", "pairs") else "polarity"
    constant = sum(head in constant_heads(test) for test in tests)
    note = f", constant in {constant}" if len(tests) > 1 else ", constant"
    return percent(runs, "test", *keys) + (note if constant else "")


def paired(before: Seeds, after: Seeds, *keys: str) -> str:
    """The gain in a test score, over the seeds that both have."""
    seeds = sorted(before.keys() & after.keys())
    old, new = (values({s: runs[s] for s in seeds}, "test", *keys) for runs in (before, after))
    points = (100 * np.subtract(new, old)).tolist() if old and new else []
    bounds = " ({:+.2f} to {:+.2f})".format(*interval(points)) if len(points) > 1 else ""
    return f"{np.mean(points):+.2f}{bounds}" if points else NONE
