"""The findings as CSV."""

import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absa.io.escaping import cell
from absa.report.tally import MENTIONS, SIDES, Group, Tally

_ALL = "(all)"
_HEADER = ["category", "reviews", MENTIONS]
_HEADER += [side + part for side in SIDES for part in ("", "_share", "_low", "_high")]


def is_sheet(path: Path) -> bool:
    """Whether the file is one that `render` made."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip().removeprefix("group,").split(",") == _HEADER


def render(tally: Tally) -> str:
    """A row for each category, then for each group and each category that the group mentions."""
    text = io.StringIO()
    text.write("\ufeff")  # or Excel would not take the file for UTF-8
    csv.writer(text).writerow(["group"] * bool(tally.by) + _HEADER)
    # Text is always quoted, so that no separator in it can start a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    groups = [(name, tally.groups[name]) for name in tally.ordered_groups()]
    for name, group in [(_ALL, tally.all), *groups]:
        writer.writerows([cell(name)] * bool(tally.by) + row for row in _rows(group))
    return text.getvalue()


def _rows(group: Group) -> Iterator[list[Any]]:
    for category in group.ranked(MENTIONS):
        row: list[Any] = [cell(category), group.reviews, group.counts[category, MENTIONS]]
        for share in (group.share(category, side) for side in SIDES):
            row += [share.some, *(round(value, 5) for value in (share.value, *share.interval))]
        yield row
