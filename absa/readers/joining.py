"""Which rows of a file are one sentence.

- Rows with the same text and id, or without ids the same text, are one sentence wherever they
  stand. Ids only number the rows if they join under half of the texts that have several opinions.
  Then labelled rows with the same text are one sentence too, unless every opinion of it repeats.
- Categories match in any case, and `food.` and `ｆｏｏｄ` take the commonest spelling of `food`.
- A labelled column named just `category` is refused if it never varies within a `business`,
  `product` or the like, over ten further texts. `--category-column category` vouches for it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from absa.errors import InputError
from absa.readers import columns
from absa.readers.records import Aspect, Sentence, quoted
from absa.readers.registry import Joins
from absa.readers.source import Origin, Source
from absa.readers.values import normalized

_SPACE = re.compile(r"[^\S ]")
_OWNER = re.compile(
    "(business|company|restaurant|hotel|store|shop|venue|place|product|item|app|brand|asin)"
    "(id|name|title)?"
)
_ENOUGH = 10  # texts that repeat their owner's category; real aspects would differ by then
_NO_TEXT = "the row has an aspect and a label but no text; if it is the one above, repeat it"


class Row(NamedTuple):
    sentence: Sentence
    joins: Joins
    origin: Origin

    @property
    def text(self) -> str:
        """Without the differences that move no offset."""
        text = self.sentence.text.rstrip()
        return text if text.isprintable() else _SPACE.sub(" ", text)

    @property
    def is_opinion(self) -> bool:
        """Whether it is one labelled opinion, of perhaps several on its text."""
        aspects = self.sentence.aspects
        return len(aspects) == 1 and aspects[0].label is not None and not self.origin.whole


def checked(rows: Iterable[Row], source: Source) -> Iterator[Row]:
    """The rows without their cells, unless an opinion would be lost or a category is none."""
    held: dict[str, set[tuple[str, str, str | None]]] = defaultdict(set)  # by an owner's column
    column = ""
    for row in rows:
        origin = row.origin
        if origin.lacks_text:
            source.bad_row(_NO_TEXT)
        for i in _owners(origin.names, origin.category_column):
            if row.is_opinion and (owner := origin.cells[i]) not in ("", None):
                column, category = str(origin.category_column), row.sentence.aspects[0].category
                held[origin.names[i]].add((str(owner), row.sentence.text, category))
        yield Row(row.sentence, row.joins, Origin((), (), *origin[2:]))
    for name, found in held.items() if "category" not in source.chosen else ():
        kinds = {(owner, category) for owner, _, category in found}
        if len(dict(kinds)) == len(kinds) <= len(found) - _ENOUGH:
            raise InputError(
                f"{source.name}: each {quoted(name)} has one {quoted(column)} in all its rows, so "
                'that column may not hold aspects; give --category-column "" to ignore it, '
                f"or --category-column {quoted(column)} if it does"
            )


def sentences(rows: Sequence[Row]) -> list[Sentence]:
    """The rows of a whole file, joined, in the order in which the sentences first appear."""
    groups: dict[object, list[Row]] = defaultdict(list)
    run, previous = 0, None
    for row in rows:
        text = row.text
        if row.joins != "anywhere":
            run += text != previous or row.joins == "never"
            groups[run].append(row)
        elif text:  # an id may be a whole review's, so the text counts too
            groups[row.origin.id, text].append(row)
        previous = text
    found = _across_ids(list(groups.values()))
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


@lru_cache(64)
def _owners(names: tuple[str, ...], category: str | None) -> list[int]:
    """The columns that name a business or the like, beside one that is named just "category"."""
    keys = map(columns.plain, names if columns.plain(category or "") == "category" else ())
    return [i for i, key in enumerate(keys) if _OWNER.fullmatch(key)]


def _across_ids(groups: list[list[Row]]) -> list[list[Row]]:
    """Ids only number the rows if they join few of a text's opinions. A few may be mistyped."""
    by_text: dict[str, list[Row]] = defaultdict(list)
    others = []
    for own in groups:
        if own[0].is_opinion and own[0].origin.id:
            by_text[own[0].text] += own
        else:
            others.append(own)
    if _several(by_text.values()) <= 2 * _several(groups):
        return groups
    places = {id(row): place for place, own in enumerate(groups) for row in own}
    reviews = [review for own in by_text.values() for review in _dealt(own)]
    return sorted(others + reviews, key=lambda own: places[id(own[0])])


def _several(groups: Iterable[list[Row]]) -> int:
    """How many of those with ids have differing opinions."""
    several = (own for own in groups if len(own) > 1 and own[0].origin.id)
    return sum(len({row.sentence.aspects for row in own}) > 1 for own in several)


def _dealt(rows: list[Row]) -> Iterable[list[Row]]:
    """If all the opinions of a text repeat under other ids, it is several reviews."""
    copies: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        copies[row.sentence.aspects].append(row)
    is_even = len(set(map(len, copies.values()))) == 1
    return map(list, zip(*copies.values(), strict=True)) if is_even else [rows]
