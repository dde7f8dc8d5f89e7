"""Counting the reviews that praise and complain about each category, in one pass."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.evaluation.significance import share_interval
from absa.inference.passages import OFFSETS
from absa.inference.reviews import NUMBER, Cells
from absa.inference.rows import ATTENDED, MENTIONED
from absa.io.escaping import uncell
from absa.readers.joining import Row
from absa.readers.reader import Reader
from absa.readers.records import Aspect, Sentence, quoted
from absa.readers.values import flag_of, label_of, number_of, scalar_of
from absa.report.quotations import Quotation, Sample

PRAISE, COMPLAINTS, MENTIONS = "praise", "complaints", "mentions"
SIDES = PRAISE, COMPLAINTS
BLANK = "(blank)"
MAX_GROUPS = 20_000
MAX_TEXTS = 40  # under one id, where nothing else tells the reviews apart

_interval = lru_cache(1 << 16)(share_interval)  # small groups have the same few counts
_DATE = re.compile(r"(\d{4})[-/](0[1-9]|1[0-2])[-/]\d\d(?:[T ]\d\d?:.*)?")


class Share(NamedTuple):
    """Some of the `reviews`, with the 95% interval of their share."""

    some: int
    reviews: int

    @property
    def value(self) -> float:
        return self.some / self.reviews

    @property
    def interval(self) -> tuple[float, float]:
        return _interval(self.some, self.reviews)


class Group:
    """Some reviews. Each counts at most once for a category and a side."""

    def __init__(self) -> None:
        self.reviews = 0
        self.counts: Counter[tuple[str, str]] = Counter()  # by category, and side or MENTIONS

    def share(self, category: str, side: str) -> Share:
        return Share(self.counts[category, side], self.reviews)

    def ranked(self, side: str) -> list[str]:
        """The categories with any review on this side, the commonest first."""
        found = [category for category, own in self.counts if own == side]
        return sorted(found, key=lambda category: (-self.counts[category, side], category))


class Tally:
    """`sides` says which labels are `PRAISE` and which `COMPLAINTS`. `by` names a column."""

    def __init__(
        self, sides: dict[str, str], by: str | None, assume_mentioned: bool = False
    ) -> None:
        self.sides, self.by, self.assume_mentioned = sides, by, assume_mentioned
        self.all = Group()
        self.groups: dict[str, Group] = defaultdict(Group)
        self.silent = 0  # reviews without any opinion
        self.labels: Counter[str] = Counter()
        self.samples: dict[tuple[str, str], Sample] = defaultdict(Sample)
        self._spellings: dict[str, str] = {}

    def read(self, reader: Reader, bar: str | None = None) -> None:
        optional = [ATTENDED, MENTIONED, NUMBER, OFFSETS[0], "probabilities"]
        optional += [f"p_{label}" for label in self.sides]
        wanted = [(reader.columns or {}).get("category"), self.by]
        rows = reader._with_cells(list(filter(None, wanted)), bar, optional=optional)
        numbered = _by_review(rows, str(reader))
        for (_, group), review in groupby(numbered, lambda row: (row[0], self._group(row[2]))):
            self._add(((row, cells) for _, row, cells in review), group)
        if not self.all.reviews:
            raise InputError(f"{reader} has no predictions")

    def _group(self, cells: dict[str, Any]) -> str | None:
        """A date stands for its month."""
        if self.by is None:
            return None
        value = "" if cells[self.by] is None else " ".join(uncell(str(cells[self.by])).split())
        return "-".join(date.groups()) if (date := _DATE.fullmatch(value)) else value or BLANK

    def _add(self, review: Iterable[tuple[Row, Cells]], group: str | None) -> None:
        said = set()
        for row, cells in review:
            sentence = row.sentence
            for aspect in sentence.aspects:
                if not (aspect.category and aspect.label and self._is_mentioned(row, cells)):
                    continue
                name = uncell(aspect.category)
                category = self._spellings.setdefault(name.casefold(), name)
                self.labels[aspect.label] += 1
                said.add((category, MENTIONS))
                if side := self.sides.get(aspect.label):
                    said.add((category, side))
                    self.samples[category, side].add(_quotation(sentence, aspect.label, cells))
        self.silent += not said
        for each in [self.all] if group is None else [self.all, self.groups[group]]:
            each.reviews += 1
            each.counts.update(said)
        if len(self.groups) > MAX_GROUPS:
            raise InputError(
                f"{self.by!r} has over {MAX_GROUPS:,} different values; "
                "give --by a column that many reviews share, such as a product or a date"
            )

    def _is_mentioned(self, row: Row, cells: Cells) -> bool:
        if self.assume_mentioned or MENTIONED not in row.origin.names:
            return True
        if (flag := label_of(scalar_of(cells[MENTIONED], MENTIONED))) is None:
            raise InputError(
                "the model labelled each category of --aspects, and cannot tell which of them a "
                "review mentions; predict with a multi-task model, such as m-can-2ro, "
                "or give --assume-mentioned if every review speaks of them all"
            )
        return bool(flag_of(flag, MENTIONED))

    def ordered_groups(self, most: int | None = None) -> list[str]:
        """The `most` largest. Months and numbers come in their own order, and others by size."""
        names = sorted(self.groups, key=lambda name: (-self.groups[name].reviews, name))[:most]
        if all(re.fullmatch(r"\d{1,9}([-.]\d{1,9})?", name) for name in names if name != BLANK):
            names.sort(key=lambda name: (name == BLANK, list(map(int, re.findall(r"\d+", name)))))
        return names


def _by_review(rows: Iterable[tuple[Row, Cells]], source: str) -> Iterator[tuple[int, Row, Cells]]:
    """The rows, each with a number that changes where a review begins."""
    count = texts = last_number = 0
    last, said, gaps = Sentence(""), set[Aspect](), False
    for row, cells in rows:
        sentence, same_text = row.sentence, row.sentence.text == last.text
        if number := number_of(scalar_of(cells[NUMBER], NUMBER), NUMBER):
            # Whole files of predictions may follow one another.
            if number < last_number and (number > 1 or gaps):
                raise InputError(f"{source}: the rows are out of order; sort them by {NUMBER}")
            goes_on, gaps = number == last_number, gaps or number > last_number + 1
            last_number = number
        elif same_text:
            goes_on = bool(sentence.aspects and said) and said.isdisjoint(sentence.aspects)
            goes_on |= sentence.id == last.id and cells[OFFSETS[0]] not in (0, "0")
        else:
            goes_on = sentence.id == last.id and cells[OFFSETS[0]] not in (0, "0")
            texts = texts + (cells[OFFSETS[0]] is None) if goes_on else 1
        if texts > MAX_TEXTS:
            raise InputError(
                f"{source}: the id {quoted(sentence.id)} has over {MAX_TEXTS} texts, so it is no "
                'review\'s; name another with --id-column, or give --id-column "" for none'
            )
        said = said.union(sentence.aspects) if goes_on and same_text else {*sentence.aspects}
        count, last = count + (not goes_on), sentence
        yield count, row, cells


def _quotation(sentence: Sentence, label: str, cells: dict[str, Any]) -> Quotation:
    """From a row of either JSON Lines or CSV."""
    words: Sequence[Any] = cells[ATTENDED] or ()
    words = words if isinstance(words, list | tuple) else str(words).split()
    chances = cells["probabilities"]
    try:
        chance = chances[label] if isinstance(chances, dict) else cells[f"p_{label}"]
        confidence = float(str(chance).replace(",", "."))  # a spreadsheet may have saved it again
    except (KeyError, ValueError):
        confidence = 0.0
    return Quotation(uncell(sentence.text), list(map(str, words)), confidence, sentence.id)
