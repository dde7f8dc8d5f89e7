"""Which rows of a file are one sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from absa.readers.records import Aspect, Sentence
from absa.readers.registry import Joins
from absa.readers.source import Origin
from absa.readers.values import normalized

_SPACE = re.compile(r"[^\S ]")


class Row(NamedTuple):
    sentence: Sentence
    joins: Joins
    origin: Origin

    @property
    def text(self) -> str:
        """Without the differences that move no offset."""
        return _SPACE.sub(" ", self.sentence.text.rstrip())

    @property
    def is_opinion(self) -> bool:
        """Whether it is one labelled opinion, of perhaps several on its text."""
        aspects = self.sentence.aspects
        return len(aspects) == 1 and aspects[0].label is not None and not self.origin.whole


def sentences(rows: Sequence[Row]) -> list[Sentence]:
    """The rows of a whole file, joined, in the order in which the sentences first appear."""
    groups: dict[object, list[Row]] = {}
    run, previous = 0, None
    for row in rows:
        text = row.text
        if row.joins != "anywhere":
            run += text != previous or row.joins == "never"
            groups.setdefault(run, []).append(row)
        elif text:  # an id may be a whole review's, so the text counts too
            groups.setdefault((row.origin.id, text), []).append(row)
        previous = text
    found: Iterable[list[Row]] = groups.values()
    if not any(own[0].origin.id and len({r.sentence.aspects for r in own}) > 1 for own in found):
        found = list(_across_ids(found))
    return _respelled([joined([row.sentence for row in own]) for own in found])


def joined(rows: Sequence[Sentence]) -> Sentence:
    if len(rows) == 1:
        return rows[0]
    flags = {row.overlapping for row in rows} - {None}
    return replace(
        max(rows, key=lambda row: len(row.text)),  # they may differ in trailing spaces
        id=rows[0].id,
        aspects=[aspect for row in rows for aspect in row.aspects],
        overlapping=any(flags) if flags else None,
    )


def _respelled(sentences: list[Sentence]) -> list[Sentence]:
    """Categories that differ by a full stop, or by their letters' width, get the commonest form."""
    counts = Counter(a.category for sentence in sentences for a in sentence.aspects if a.category)
    usual: dict[str, str] = {}
    forms = {
        name: usual.setdefault(normalized("NFKC", name).casefold().removesuffix("."), name)
        for name in sorted(counts, key=lambda name: (-counts[name], len(name), name))
    }
    odd = {name: form for name, form in forms.items() if name.casefold() != form.casefold()}

    def respelled(aspect: Aspect) -> Aspect:
        return replace(aspect, category=odd[aspect.category]) if aspect.category in odd else aspect

    return (
        [replace(s, aspects=[*map(respelled, s.aspects)]) for s in sentences] if odd else sentences
    )


def _across_ids(groups: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Ids that join no rows only number them. A repeated opinion is another review's, though."""
    latest: dict[str, list[Row]] = {}
    for own in groups:
        row = own[0]
        if row.origin.id and row.is_opinion:
            earlier = latest.get(row.text)
            if earlier and all(row.sentence.aspects != e.sentence.aspects for e in earlier):
                earlier += own
                continue
            latest[row.text] = own
        yield own
