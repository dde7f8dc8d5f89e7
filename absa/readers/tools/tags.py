"""Opinions from annotators' tags: a category, a polarity, or both as in SCREEN#POSITIVE."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.io.files import Place
from absa.readers.columns import plain
from absa.readers.lists import Fields
from absa.readers.opinions import POLARITIES
from absa.readers.records import quoted
from absa.readers.values import label_of

Offsets = tuple[Any, Any]  # as the file gives them

POLARITY = re.compile(r"(?<![^\W_])(positive|negative|neutral|conflict|pos|neg|neu)(?![^\W_])")
_CAMEL = re.compile("(?<=[a-z])(?=(Positive|Negative|Neutral|Pos|Neg|Neu)$)")
_BETWEEN = "#:|/_-,;=+.()[] "
_DEGREE = re.compile(
    r"very|somewhat|quite|rather|more|most|less|not|non|semi|strong|weak|mild|mixed|\d+|or"
    r"|super|extreme|slight|moderate|lean|leaning|a bit|a little|[a-z]|(?!fami|assemb|supp)\w+ly"
)
# Words that say what kind of thing a tag marks, and so are no category.
_TARGETS = {"aspect", "asp", "term", "aspectterm", "target", "opiniontarget"}
_OPINIONS = {"opinion", "op", "opn", "opinionterm", "opinionword", "opinionexpression"}
_KINDS = {"", "sentiment", "polarity", "label", "overall", *_TARGETS, *_OPINIONS}


class Tag(NamedTuple):
    category: str | None = None
    label: str | None = None
    marks_opinion: bool = False  # its words express the opinion, and are not its target


@lru_cache(256)
def pairs(text: str) -> tuple[Tag, ...]:
    """Those of a tag such as "food#positive#staff#negative" or "NEG-staff", if it is one."""
    first, *rest = POLARITY.split(_CAMEL.sub("_", text).lower()) if len(text) <= 1000 else [text]
    labels, names = rest[::2], [name.strip(_BETWEEN) for name in (first, *rest[1::2])]
    leading = bool(rest) and not names[0] and not re.match(r" \w", rest[1])
    *names, spare = [*names[1:], names[0]] if leading else names
    if spare or not all(names) or any(map(_DEGREE.fullmatch, names)):
        return ()
    return tuple(named(name, label_of(label)) for name, label in zip(names, labels, strict=True))


def named(name: str, label: str | None = None) -> Tag:
    return Tag(None if plain(name) in _KINDS else name, label, plain(name) in _OPINIONS)


def read(texts: Iterable[object]) -> list[Tag]:
    tags: list[Tag] = []
    for text in map(str, texts):
        label = label_of(text) or ""
        is_polarity = label in POLARITIES or POLARITY.search(label)
        tags += pairs(text) or [Tag(label=label) if is_polarity else named(text)]
    return tags


class Markup:
    """The tags on a text's spans and on the whole of it, and the relations between its spans."""

    def __init__(self) -> None:
        self.spans: dict[Offsets, list[Tag]] = defaultdict(list)
        self.terms: dict[Offsets, object] = {}
        self.whole: list[Tag] = []
        self.ids: dict[object, Offsets] = {}
        self.relations: list[tuple[object, object, list[Tag]]] = []  # between ids

    def opinions(self, place: Place) -> list[Fields]:
        """A span without a polarity takes that of its opinion words, or else of the whole text."""
        words = self._opinion_words()
        if words:
            place.note("opinions whose opinion words are left out", len(words))
        found = [
            {"start": span[0], "end": span[1], "category": tag.category, "label": tag.label}
            | ({"term": self.terms[span]} if span in self.terms else {})
            for span, own in self.spans.items()
            if span not in words
            for tag in _paired(own, self.whole)
        ]
        covered = {None, *(fields["category"] for fields in found)} if found else set()
        rest = [tag for tag in _paired(self.whole) if tag.category not in covered]
        return found + [{"category": tag.category, "label": tag.label} for tag in rest]

    def _opinion_words(self) -> set[Offsets]:
        """Finds them, and gives their polarity, or their relation's, to their targets."""
        words = {span for span, own in self.spans.items() if any(t.marks_opinion for t in own)}
        bare = {
            span for span, own in self.spans.items() if all(t.label and not t.category for t in own)
        }
        ranks = {span: (span in words, span in bare) for span in self.spans}
        for first, second, kinds in self.relations:
            target, other = sorted((self.ids[first], self.ids[second]), key=ranks.__getitem__)
            if ranks[target] < ranks[other] or any(tag.label for tag in kinds):
                words.add(other)
                self.spans[target] += [Tag(label=t.label) for t in (*kinds, *self.spans[other])]
        return words


def _paired(tags: Iterable[Tag], otherwise: Iterable[Tag] = ()) -> list[Tag]:
    tags = list(dict.fromkeys(tags))
    whole = [tag for tag in tags if tag.category and tag.label]
    names: list[str | None] = [tag.category for tag in tags if tag.category and not tag.label]
    labels: list[str | None] = [tag.label for tag in tags if tag.label and not tag.category]
    if whole and not names:
        return whole
    labels = labels or [tag.label for tag in otherwise if tag.label and not tag.category]
    if len(names) > 1 and len(labels) > 1:
        raise InputError(f"nothing says which of {quoted(names)} has which of {quoted(labels)}")
    return whole + [Tag(name, label) for name in names or [None] for label in labels or [None]]
