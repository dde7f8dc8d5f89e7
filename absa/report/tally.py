"""Adding up what a model says of any number of reviews, in one pass and in flat memory.

Shapes: C categories and L labels, as the audit has them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from absa.errors import InputError
from absa.evaluation.audit import BUCKETS, Audit, calibrated, in_any, word_counts
from absa.io.escaping import uncell
from absa.readers.values import label_of
from absa.report.quotations import Quotation, Sample

PRAISE, COMPLAINTS, MENTIONS = "praise", "complaints", "mentions"
SIDES = PRAISE, COMPLAINTS
KINDS = *SIDES, MENTIONS
BLANK = "(blank)"
MAX_GROUPS = 20_000

_SURE = 0.7  # the probability of its label, at which an opinion may be quoted
_LIKELY = 0.5  # and the chance of its category with that label
_TOGETHER = 256  # sentences
_WORDED = 1000  # reviews
_DATE = re.compile(r"(\d{4})[-/](0[1-9]|1[0-2])[-/]\d\d(?:[T ]\d\d?:.*)?")
_DAY = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4})(?:,? \d\d?:.*)?")  # or with the month first


Labels = Collection[tuple[str, str]]  # categories and labels, as the user gave them


class Opinion(NamedTuple):
    category: str
    label: str
    confidence: float
    attended: Sequence[str] = ()


class Reading(NamedTuple):
    """What a model says of one sentence. `id` is that of its review."""

    text: str
    id: str | None
    opinions: Sequence[Opinion]
    chances: np.ndarray | None = None  # [C, L], from the model that was audited
    labels: Labels | None = None  # if the sentence is labelled


class Group:
    """Some reviews. Each counts at most once for a category and a kind."""

    def __init__(self) -> None:
        self.reviews = self.written = 0  # all of them, and those with a text to estimate from
        self.known: Counter[tuple[str, str]] = Counter()  # of the labelled reviews' opinions
        self.counts: Counter[tuple[str, str]] = Counter()  # of opinions, by category and kind
        self.expected: Any = 0.0  # [C, KINDS] the sum of the reviews' chances

    @property
    def mean(self) -> np.ndarray:
        return self.expected / max(self.written, 1)

    def absorb(self, other: "Group") -> None:
        for name, total in vars(other).items():
            setattr(self, name, getattr(self, name) + total)


class Tally:
    """`sides` says which labels are `PRAISE` and which `COMPLAINTS`. `by` names a column.

    Shares are corrected by the `audit`, if it is set before the first review and every sentence has
    its chances. Otherwise the opinions are counted, and `unmeasured` says why.
    """

    def __init__(self, sides: dict[str, str], by: str | None, audit: Audit | None = None) -> None:
        self.sides, self.by, self.audit = sides, by, audit
        self.unmeasured = "No labelled reviews measure the model's mistakes."
        self.notes: list[str] = []  # for the top of the page
        self.descriptions: Mapping[str, str] = {}  # of the categories
        self.trust = 1.0  # in how the model divides a side among the categories
        self.labels_are_whole = False  # no text was left out of them for having no opinion
        self.unread = 0  # reviews that are left out, since the model cannot read their language
        self.all = Group()
        self.groups: dict[str, Group] = defaultdict(Group)
        self.sentences = 0
        self.expected: Any = 0.0  # [C, KINDS] the sum of the sentences' chances
        self.words, self.worded = np.zeros(BUCKETS, int), 0  # the counts, and their sentences
        self.labels: Counter[str] = Counter()
        self.samples: dict[tuple[str, str], Sample] = defaultdict(Sample)
        self._spellings: dict[str, str] = {}

    def add(
        self, review: Iterable[Reading], group: object = None, labels: Labels | None = None
    ) -> None:
        """Counts the sentences of one review. `group` is its value in the column `by`.

        A review that has all its `labels` needs no estimate, and counts by those.
        """
        known = {key for pair in labels or () for key in self._keys(*pair)}
        said, before = set[tuple[str, str]](), self.sentences
        expected: Any = 0.0
        sentences = (each for each in review if each.text.strip() or each.opinions)
        while readings := list(islice(sentences, _TOGETHER)):
            chances = self._calibrated(readings)
            for place, reading in enumerate(readings):
                own = None if chances is None else chances[place]
                said.update(*(self._note(reading, opinion, own) for opinion in reading.opinions))
                self._quote_labels(reading)
            if labels is not None:
                continue
            if chances is not None:
                by_kind = (chances @ self.kinds).clip(max=1)
                self.expected += by_kind.sum(0)
                expected += (1 - expected) * in_any(by_kind)
                self._read_words(readings)
            self.sentences += len(readings)
        for each in [self.all, self.groups[group_of(group)]] if self.by else [self.all]:
            each.reviews += 1
            each.written += self.sentences > before
            each.counts.update(said)
            each.known.update(known)
            each.expected += expected
        if len(self.groups) > MAX_GROUPS:
            raise InputError(
                f"{self.by!r} has over {MAX_GROUPS:,} different values; "
                "give --by a column that many reviews share, such as a product or a date"
            )

    def join_days(self) -> None:
        """Groups such as 24/03/2024 become months, once all of them show which number is that."""
        days = {name: _DAY.fullmatch(name) for name in self.groups if name != BLANK}
        if not (dates := {name: day for name, day in days.items() if day}) or dates != days:
            return
        places = [at for at in (3, 1) if all(1 <= int(day[at]) <= 12 for day in dates.values())]
        if len(places) > 1 and any(day[2] != "." for day in dates.values()):
            doubt = "Nothing in the dates says which number is the month, so each is a group."
            self.notes += [doubt] * (doubt not in self.notes)
        elif places:
            for name, day in dates.items():
                self.groups[f"{day[4]}-{day[places[0]]:0>2}"].absorb(self.groups.pop(name))

    def distrust(self, why: str) -> None:
        """From now on only the opinions count."""
        self.audit, self.unmeasured = None, why

    @cached_property
    def kinds(self) -> np.ndarray:
        """`[L, KINDS]` whether each label counts for each kind."""
        assert self.audit is not None
        sides = (self.sides.get(str(label_of(label))) for label in self.audit.labels)
        return np.array([[kind in (side, MENTIONS) for kind in KINDS] for side in sides])

    @property
    def tone(self) -> np.ndarray:
        """`[KINDS]` the sum of all the sentences' chances."""
        return self.expected.sum(0)

    def spelled(self, category: str) -> str:
        """As it was first seen, whatever its case."""
        return self._spellings.setdefault(category.casefold(), category)

    def _calibrated(self, readings: Sequence[Reading]) -> np.ndarray | None:
        """`[sentences, C, L]` their chances, if those count."""
        if self.audit and any(reading.chances is None for reading in readings):
            self.distrust("The model's mistakes were measured for only some of these predictions.")
        if not self.audit:
            return None
        return calibrated(np.array([each.chances for each in readings]), self.audit.calibration)

    def _read_words(self, readings: Sequence[Reading]) -> None:
        """Those of the first reviews, and of a sample of the rest."""
        if self.all.written < _WORDED or self.all.written % 17 == 0:
            self.words += word_counts(reading.text for reading in readings)
            self.worded += len(readings)

    def _note(
        self, reading: Reading, opinion: Opinion, chances: np.ndarray | None
    ) -> list[tuple[str, str]]:
        """Keeps its label, and its words if it is sure. Returns what it counts for."""
        category = self.spelled(opinion.category)
        self.labels[opinion.label] += 1
        if not (side := self.sides.get(opinion.label)):
            return self._keys(category, opinion.label)
        merit, sure = opinion.confidence, opinion.confidence >= _SURE
        if chances is not None and self.audit and opinion.category in self.audit.categories:
            own = (chances[self.audit.categories.index(opinion.category)] @ self.kinds).tolist()
            chance = own[KINDS.index(side)]
            merit, sure = merit * chance, sure and chance > max(own[-1] / 2, _LIKELY)
        if labelled := reading.labels is not None:  # the model has learnt it, so it comes last
            merit, sure = merit - 1, opinion[:2] in (reading.labels or ())
        elif sure and self.audit and self.audit.may_have_learnt(reading.text):
            merit -= 1
        if sure:
            self.samples[category, side].add(
                Quotation(reading.text, opinion.attended, merit, reading.id, labelled)
            )
        return self._keys(category, opinion.label)

    def _quote_labels(self, reading: Reading) -> None:
        """Last of all come the labelled opinions that the model missed."""
        for category, label in reading.labels or ():
            if side := self.sides.get(label):
                quotation = Quotation(reading.text, (), -1, reading.id, labelled=True)
                self.samples[self.spelled(category), side].add(quotation)

    def _keys(self, category: str, label: str) -> list[tuple[str, str]]:
        return [(self.spelled(category), k) for k in (MENTIONS, self.sides.get(label)) if k]

    def ordered_groups(self, most: int | None = None) -> list[str]:
        """The `most` largest. Months and numbers come in their own order, and others by size."""
        names = sorted(self.groups, key=lambda name: (-self.groups[name].reviews, name))[:most]
        if all(re.fullmatch(r"\d{1,9}([-.]\d{1,9})?", name) for name in names if name != BLANK):
            names.sort(key=lambda name: (name == BLANK, list(map(int, re.findall(r"\d+", name)))))
        return names


def sides_of(praise: Sequence[str] | None, complaint: Sequence[str] | None) -> dict[str, str]:
    """The side of each label that has one. By default those are positive and negative."""
    good = dict.fromkeys((str(label_of(name)) for name in praise or ["positive"]), PRAISE)
    bad = dict.fromkeys((str(label_of(name)) for name in complaint or ["negative"]), COMPLAINTS)
    if both := good.keys() & bad:
        raise InputError(f"the label {min(both)!r} cannot be both --praise and --complaint")
    return good | bad


def group_of(cell: object) -> str:
    """The name of a cell's group. A date stands for its month, if that can be told."""
    value = "" if cell is None else " ".join(uncell(str(cell)).split())
    if day := _DAY.fullmatch(value):
        return value[: day.end(4)]
    return "-".join(date.groups()) if (date := _DATE.fullmatch(value)) else value or BLANK
