"""Wide tables, which have a column for each category and its label in the cell.

    review,ambience,service,price
    "Lovely patio, rude staff",positive,negative,

A table with no column for aspects is read this way if two or more columns hold polarities in its
first 50 rows. Polarities are words such as `positive` or `good`, or whole numbers from -2 to 2 of
which some are negative. For other labels, or for one such column, name the columns with
`--category-columns`. An empty list turns this reading off.

A cell that is empty or says `none`, `absent`, `unknown`, `not mentioned` or `-` gives no aspect. If
every cell is -2, -1, 0 or 1, as in ASAP, they mean not mentioned, negative, neutral and positive.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from absa.errors import InputError
from absa.readers.columns import plain, shown
from absa.readers.opinions import POLARITIES
from absa.readers.records import Aspect, quoted
from absa.readers.values import UNCALCULATED, category_of, label_of, scalar_of

_ABSENT = {None, "none", "absent", "unknown", "not mentioned", "-", "–", "—"}
_SCORES = {"-2", "-1", "0", "1", "2"}
_LABELS = POLARITIES | _SCORES
_NOT_CATEGORIES = {"", "index", "idx", "unnamed0", "star", "stars", "rating", "score"}
# ASAP and AI Challenger fill every cell, with -2 for a category that is not mentioned.
_ASAP = {"-2": None, "-1": "negative", "0": "neutral", "1": "positive"}


class Wide(NamedTuple):
    """A table's category columns. One that the first rows left empty may prove to be another."""

    categories: list[str]
    others: set[str] | None  # the columns that hold something else; None for all the rest
    absent: set[str | None]
    is_asap: bool

    def aspects(self, cells: Mapping[str, object]) -> list[Aspect]:
        labels = ((category_of(name), self._label(name, cell)) for name, cell in cells.items())
        return [
            Aspect(category=category, label=label)
            for category, label in labels
            if category and label not in self.absent
        ]

    def _label(self, name: str, cell: object) -> str | None:
        if name not in self.categories:
            is_open = self.others is not None and name not in self.others
            if not (is_open and _label(cell) in _LABELS):
                return None
        label = label_of(scalar_of(cell, f"label of {quoted(name)}"))
        if self.is_asap and label and label not in _ASAP:
            raise InputError(f"{quoted(name)} must be -2, -1, 0 or 1, not {quoted(cell)}")
        return _ASAP[label] if self.is_asap and label else label


def find(sample: Iterable[Mapping[str, object]], named: Iterable[str] | None) -> Wide | None:
    """The `named` columns, or else two or more that hold polarities, among some rows' cells."""
    labels: dict[str, list[str | None]] = defaultdict(list)
    for cells in sample:
        for name, cell in cells.items():
            labels[name].append(_label(cell))
    absent = _ABSENT - {"-"} if any("+" in column for column in labels.values()) else _ABSENT
    filled = {name: [x for x in column if x not in absent] for name, column in labels.items()}
    if named is not None:
        spellings = {plain(name): name for name in labels}
        if missing := [name for name in named if plain(name) not in spellings]:
            found = shown(list(labels))
            raise InputError(f"no column {missing[0]!r} for --category-columns among {found}")
        categories, others = [spellings[plain(name)] for name in named], None
    else:
        categories = _holding(filled, POLARITIES)
        scored = _holding(filled, _SCORES)
        # Without a negative number, such columns are more likely flags or counts.
        if len(categories) < 2 and any({"-1", "-2"} & {*filled[name]} for name in scored):
            categories = scored
        if len(categories) < 2:
            return None
        others = {name for name in filled if filled[name]} - {*categories}
    seen = {label for name in categories for label in labels[name]}
    return Wide(categories, others, absent, "-2" in seen and seen <= _ASAP.keys())


def _holding(columns: Mapping[str, list[str | None]], labels: set[str]) -> list[str]:
    """The columns that have nothing but these numbers, or mostly these words."""
    share = 1 if labels is _SCORES else 0.5
    return [
        name
        for name, column in columns.items()
        if column and plain(name) not in _NOT_CATEGORIES
        if sum(label in labels for label in column) >= share * len(column)
    ]


def _label(cell: object) -> str | None:
    """A cell as a label, cheaply, whatever it holds."""
    return None if cell is None or cell == UNCALCULATED else label_of(str(cell)[:40])
