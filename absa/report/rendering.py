"""The findings as an HTML page, which has no script and fetches nothing, and as CSV."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from absa.io.escaping import BOM, csv_header, csv_lines, fill
from absa.report.findings import Figures, Findings
from absa.report.tally import MENTIONS, SIDES

MOST_CATEGORIES, MOST_GROUPS = 30, 36  # the sheet has the rest
_HEADER = ["category", "reviews", MENTIONS]
_HEADER += [side + part for side in SIDES for part in ("", "_share", "_low", "_high")]


def page(found: Findings, title: str) -> str:
    tally, categories = found.tally, found.all.ranked(MENTIONS)
    groups = {name: found.group(name) for name in tally.ordered_groups(MOST_GROUPS)}
    return fill(
        "absa.report",
        title=title,
        tally=tally,
        found=found,
        sides=SIDES,
        categories=categories[:MOST_CATEGORIES],
        more_categories=len(categories[MOST_CATEGORIES:]),
        groups=groups,
        others=[label for label, _ in tally.labels.most_common() if label not in tally.sides][:10],
        attended=any(sample.words() for sample in tally.samples.values()),
    )


def is_sheet(path: Path) -> bool:
    """Whether the file is one that `sheet` made."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip().removeprefix("group,").split(",") == _HEADER


def sheet(found: Findings) -> str:
    figures = rows(found)
    return BOM + csv_header(next(figures)) + csv_lines(figures)


def rows(found: Findings) -> Iterator[list[Any]]:
    """A header, a row for each category, then one for each group and category that it mentions."""
    tally = found.tally
    groups = ((name, found.group(name)) for name in tally.ordered_groups())
    yield ["group"] * bool(tally.by) + _HEADER
    yield from (
        [name] * bool(tally.by) + _row(figures, category)
        for name, figures in chain([("(all)", found.all)], groups)
        for category in figures.ranked(MENTIONS)
    )


def _row(figures: Figures, category: str) -> list[object]:
    row = [category, figures.reviews, figures.count(category, MENTIONS)]
    for side in SIDES:
        value, interval = figures.share(category, side)
        ends = [round(end, 5) for end in interval] if interval else [None, None]
        row += [figures.count(category, side), round(value, 5), *ends]
    return row
