"""The sheet that `absa label` writes, whose rows are a model's guesses until they are checked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from absa.errors import InputError
from absa.io.escaping import uncell, visible
from absa.io.files import log
from absa.readers import columns
from absa.readers.joining import Row
from absa.readers.records import Aspect
from absa.readers.values import category_of, label_of

HEADER = ("id", "text", "category", "label", "checked", "drawn", "guess")
RANDOM, CHOSEN = "at random", "chosen"
_UNCHANGED = 40  # sentences; no model is right about so many in a row
_NO = {None, "no", "n", "false", "0", "?", "☐", "falsch", "faux", "falso"}


class _Entry(NamedTuple):
    """A row, and its cells in the columns of `HEADER`."""

    row: Row
    cells: dict[str, str]

    @classmethod
    def of(cls, row: Row) -> "_Entry":
        places, cells = columns.places(HEADER, row.origin.names), row.origin.cells
        own = {name: cells[i] for name, i in places.items() if i is not None}
        return cls(row, {name: "" if x is None else str(x) for name, x in own.items()})

    def word(self, column: str) -> str | None:
        return label_of(self.cells.get(column, "")[:40])

    @property
    def key(self) -> tuple[str, str]:
        return self.row.origin.id, self.row.text.strip()


def corrected(rows: Iterator[Row], name: str) -> Iterable[Row]:
    """Of a sheet, the sentences with a mark in any of their rows. Any other file's rows all stay.

    A review counts as drawn at random only if all of its sentences are checked.
    """
    if (first := next(rows, None)) is None:
        return ()
    if "drawn" not in _Entry.of(first).cells:
        return chain([first], rows)
    entries = list(map(_Entry.of, chain([first], rows)))
    if not any(entry.word("drawn") in (RANDOM, CHOSEN) for entry in entries):
        return [entry.row for entry in entries]
    entries = list(_completed(entries))
    if not (done := {entry.key for entry in entries if entry.word("checked") not in _NO}):
        raise InputError(
            f"{name}: its labels are still the model's guesses; correct them, and put an x "
            'in the column "checked" for each sentence that you have read'
        )
    _check_changed([entry for entry in entries if entry.key in done], name)
    waiting = {entry.key for entry in entries} - done
    random = {entry.key for entry in entries if entry.word("drawn") == RANDOM}
    unfinished = {review_of(id) for id, _ in waiting & random}
    random = {key for key in random if review_of(key[0]) not in unfinished}
    if waiting:
        log.warning(visible(f"{name}: sentences that are not checked, left out: {len(waiting)}"))
    if partly := len(unfinished & {review_of(id) for id, _ in done}):
        log.warning(visible(f"{name}: partly checked reviews, which measure no error: {partly}"))
    return [
        row._replace(sentence=replace(row.sentence, chosen=entry.key not in random))
        for entry in entries
        if (row := entry.row) and entry.key in done
    ]


def guess(opinions: Iterable[tuple[str | None, str | None]]) -> str:
    """A sentence's opinions in one cell."""
    return "; ".join(sorted(f"{category} {label}" for category, label in opinions)) or "no opinion"


def _check_changed(entries: list[_Entry], name: str) -> None:
    """Marks that were only filled down would make the model seem never to err."""
    guesses = {each.key: uncell(own) for each in entries if (own := each.cells.get("guess"))}
    opinions = defaultdict[object, list](list)
    for entry in entries:
        opinions[entry.key] += [(a.category, a.label) for a in entry.row.sentence.aspects]
    if len(guesses) >= _UNCHANGED and all(guess(opinions[k]) == own for k, own in guesses.items()):
        raise InputError(
            f"{name}: {len(guesses)} sentences are marked as checked, and not one guess was "
            'corrected; correct them or, if all are right, delete the column "guess"'
        )


def is_id(id: str | None) -> bool:
    """Whether it is one that a sheet gives a sentence."""
    return bool(re.fullmatch(r"(review|earlier) .+:\d+", id or ""))


def review_of(id: str) -> str:
    """An id such as "review 12:3" names a review and its sentence."""
    return id.rpartition(":")[0] or id


def _completed(entries: list[_Entry]) -> Iterator[_Entry]:
    """An added row needs only its opinion. It takes the text above it, and that text's id."""
    ids = {entry.key[1]: entry.key[0] for entry in entries if entry.key[0]}
    above = None
    for entry in entries:
        row, sentence = entry.row, entry.row.sentence
        if not sentence.text:
            if not (above and (category := category_of(entry.cells.get("category", "")))):
                continue
            row, aspect = above, Aspect(category=category, label=entry.word("label"))
            sentence = replace(above.sentence, aspects=[aspect])
        same = above and above.text.strip() == row.text.strip()
        id = row.origin.id or (above.origin.id if above and same else ids.get(row.text.strip(), ""))
        sentence = replace(sentence, text=uncell(sentence.text), id=id or sentence.id)
        above = row._replace(sentence=sentence, origin=row.origin._replace(id=id))
        yield entry._replace(row=above)
