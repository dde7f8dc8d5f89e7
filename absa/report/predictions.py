"""Reading what `absa predict` wrote, a review at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from absa.errors import InputError
from absa.inference.passages import OFFSETS
from absa.inference.reviews import NUMBER, Cells
from absa.inference.rows import ATTENDED, MENTIONED
from absa.io.escaping import uncell
from absa.readers.joining import Row
from absa.readers.reader import Reader
from absa.readers.records import Aspect, Sentence, quoted
from absa.readers.values import flag_of, label_of, number_of, scalar_of
from absa.report.tally import Opinion, Reading, Tally, group_of

MAX_TEXTS = 40  # under one id, where nothing else tells the reviews apart


def count(
    reader: Reader, tally: Tally, assume_mentioned: bool = False, bar: str | None = None
) -> None:
    """Adds a file's reviews to the tally."""
    optional = [ATTENDED, MENTIONED, NUMBER, OFFSETS[0], "probabilities"]
    optional += [f"p_{label}" for label in tally.sides]
    wanted = [(reader.columns or {}).get("category"), tally.by]
    rows = reader._with_cells(list(filter(None, wanted)), bar, optional=optional)

    def review(row: tuple[int, Row, Cells]) -> tuple[int, str | None]:
        return row[0], group_of(row[2][tally.by]) if tally.by else None

    for (_, group), own in groupby(_by_review(rows, str(reader)), review):
        tally.add((_reading(row, cells, assume_mentioned) for _, row, cells in own), group)
    if not tally.all.reviews:
        raise InputError(f"{reader} has no predictions")


def _reading(row: Row, cells: Cells, assume_mentioned: bool) -> Reading:
    opinions = [
        _opinion(uncell(aspect.category), aspect.label, cells)
        for aspect in row.sentence.aspects
        if aspect.category and aspect.label and (assume_mentioned or _is_mentioned(row, cells))
    ]
    return Reading(uncell(row.sentence.text), row.sentence.id, opinions)


def _is_mentioned(row: Row, cells: Cells) -> bool:
    if MENTIONED not in row.origin.names:
        return True
    if (flag := label_of(scalar_of(cells[MENTIONED], MENTIONED))) is None:
        raise InputError(
            "the model labelled each category of --aspects, and cannot tell which of them a "
            "review mentions; predict with a multi-task model, such as m-can-2ro, "
            "or give --assume-mentioned if every review speaks of them all"
        )
    return bool(flag_of(flag, MENTIONED))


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


def _opinion(category: str, label: str, cells: Cells) -> Opinion:
    """From a row of either JSON Lines or CSV."""
    words: Sequence[Any] = cells[ATTENDED] or ()
    words = words if isinstance(words, list | tuple) else str(words).split()
    chances = cells["probabilities"]
    try:
        chance = chances[label] if isinstance(chances, dict) else cells[f"p_{label}"]
        confidence = float(str(chance).replace(",", "."))  # a spreadsheet may have saved it again
    except (KeyError, ValueError):
        confidence = 0.0
    return Opinion(category, label, confidence, list(map(str, words)))
