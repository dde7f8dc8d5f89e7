"""The findings as an HTML page, which has no script and fetches nothing, and as CSV."""

import os
from pathlib import Path

from absa.io.escaping import BOM, csv_header, csv_lines, fill
from absa.report.tally import MENTIONS, SIDES, Group, Tally

MOST_CATEGORIES, MOST_GROUPS = 30, 36  # the sheet has the rest
_HEADER = ["category", "reviews", MENTIONS]
_HEADER += [side + part for side in SIDES for part in ("", "_share", "_low", "_high")]


def page(tally: Tally, title: str) -> str:
    categories = tally.all.ranked(MENTIONS)
    groups = {name: tally.groups[name] for name in tally.ordered_groups(MOST_GROUPS)}
    return fill(
        "absa.report",
        title=title,
        tally=tally,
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


def sheet(tally: Tally) -> str:
    """A row for each category, then for each group and each category that the group mentions."""
    groups = [(name, tally.groups[name]) for name in tally.ordered_groups()]
    rows = (
        [name] * bool(tally.by) + _figures(group, category)
        for name, group in [("(all)", tally.all), *groups]
        for category in group.ranked(MENTIONS)
    )
    return BOM + csv_header(["group"] * bool(tally.by) + _HEADER) + csv_lines(rows)


def _figures(group: Group, category: str) -> list[object]:
    row = [category, group.reviews, group.counts[category, MENTIONS]]
    for share in (group.share(category, side) for side in SIDES):
        row += [share.some, *(round(float(value), 5) for value in (share.value, *share.interval))]
    return row
