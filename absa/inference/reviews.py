"""Telling the reviews apart among a file's rows, as they stream by."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from absa.errors import InputError
from absa.readers import joining
from absa.readers.columns import plain
from absa.readers.joining import Row
from absa.readers.records import MAX_ASPECTS, Aspect, Sentence, quoted

NUMBER = "review_number"
REVIEW_ID = "review_id"  # the one name that vouches for an id: any other may be a product's

Cells = dict[str, Any]
Knows = Callable[[Aspect], bool]

_SAMPLE = 1000  # rows
_ENOUGH = 10  # unlabelled rows with one category; real aspects would differ by then


@dataclass(frozen=True)
class Passage(Sentence):
    """A sentence with further `columns` for each row of its predictions."""

    columns: Mapping[str, Any] = field(default_factory=dict, kw_only=True)


def columns_of(sentence: Sentence) -> Mapping[str, Any]:
    return sentence.columns if isinstance(sentence, Passage) else {}


def with_columns(sentence: Sentence, columns: Mapping[str, Any]) -> Passage:
    """The same sentence, which is not checked again: every row passes here several times."""
    passage = object.__new__(Passage)
    vars(passage).update(vars(sentence), columns=columns)
    return passage


def numbered(rows: Iterable[tuple[Row, Cells]], knows: Knows) -> Iterator[Passage]:
    """Each row with its cells and its review's `NUMBER`. The cells include `REVIEW_ID`."""
    number, last, said = 0, None, set[Aspect]()
    for row, cells in rows:
        aspects = row.sentence.aspects
        further = last and last[1] == cells and _adds_opinion(row, last[0], knows)
        if not (further and said.isdisjoint(aspects)):
            review = cells[REVIEW_ID]
            number += not (last and review not in ("", None) and review == last[1][REVIEW_ID])
            said.clear()
        said.update(aspects[: MAX_ASPECTS - len(said)])
        last = row, cells
        yield with_columns(row.sentence, cells | {NUMBER: number})


def joined(passages: Iterable[Passage]) -> Iterator[Sentence]:
    """A text once, however many rows its review has for it. One without aspects is not held up."""
    for key, run in groupby(passages, lambda p: (p.text, p.columns) if p.aspects else None):
        yield from [joining.joined([*run])] if key else run  # noqa: B031


def checking_categories(
    rows: Iterable[tuple[Row, Cells]], knows: Knows, source: str, option: str
) -> Iterator[tuple[Row, Cells]]:
    """The same rows, unless a column named just "category" seems to describe the business.

    It does if the model lacks half of its values, or if it has one value and no labels, and no text
    has a row for each of several.
    """
    known: dict[str | None, bool] = {}
    column, last, several, unlabelled = "", None, False, 0

    def judge() -> None:
        if not known or several:
            return
        name, lacking = (
            quoted(min(known, key=known.__getitem__)),
            2 * sum(known.values()) <= len(known),
        )
        if lacking or (len(known) == 1 and unlabelled >= _ENOUGH):
            cause = "the model has no category" if lacking else "every row has the category"
            raise InputError(
                f"{source}: {cause} {name}, so the column {quoted(column)} may "
                f"not hold aspects; give {option} to ignore it, "
                f"or --category-column {quoted(column)} if it does"
            )

    for count, (row, cells) in enumerate(rows, 1):
        column = row.origin.category_column or column
        if plain(column) in ("category", "categories") and not several:
            known |= {aspect.category: knows(aspect) for aspect in row.sentence.aspects}
            several = last is not None and _adds_opinion(row, last, knows)
            unlabelled += any(aspect.label is None for aspect in row.sentence.aspects)
            last = row
        if count % _SAMPLE == 0:
            judge()
        yield row, cells
    judge()


def _adds_opinion(row: Row, last: Row, knows: Knows) -> bool:
    """Whether a row goes on with the `last`, and is not a second review in the same words."""
    new, old = row.sentence.aspects, last.sentence.aspects
    if not (new and old) or new == old or row.sentence.text != last.sentence.text:
        return False
    if row.joins == "never" or row.origin.whole:
        return False
    if row.origin.id != last.origin.id:  # they may only number the rows
        return row.is_opinion and last.is_opinion and any(map(knows, (*new, *old)))
    return any(aspect.label or knows(aspect) for aspect in (*new, *old))
