"""Reading what `absa predict` wrote, a review at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

from absa.data.languages import foreign
from absa.errors import BAD_JSON, InputError
from absa.inference import evidence
from absa.inference.evidence import AUDIT, CHANCES, Evidence
from absa.inference.passages import OFFSETS
from absa.inference.reviews import NUMBER, Cells
from absa.inference.rows import ATTENDED, MENTIONED
from absa.io.escaping import uncell
from absa.readers.joining import Row
from absa.readers.reader import Reader
from absa.readers.records import MAX_ASPECTS, Aspect, Sentence, quoted
from absa.readers.values import flag_of, label_of, number_of, scalar_of
from absa.report.tally import Opinion, Reading, Tally, group_of

MAX_TEXTS = 40  # under one id, where nothing else tells the reviews apart
_OPENING = 20  # the sentences that tell a review's language

_UNMEASURED = (
    "Nothing in these predictions measures the model's mistakes. That takes a model that this "
    "release trained to find categories, asked to find them, and its first row and the columns "
    f"{CHANCES} and {AUDIT} as it wrote them."
)
_CHANGED = (
    "Rows of these predictions were changed, moved or removed, so what was measured of the model's "
    "mistakes no longer fits them. To report on some of the reviews, predict those or give --by."
)


def count(
    reader: Reader, tally: Tally, assume_mentioned: bool = False, bar: str | None = None
) -> None:
    """Adds a file's reviews to the tally, with the audit that they carry."""
    optional = [ATTENDED, MENTIONED, NUMBER, OFFSETS[0], "probabilities", *evidence.COLUMNS]
    optional += [f"p_{label}" for label in tally.sides]
    wanted = [(reader.columns or {}).get("category"), tally.by]
    rows = reader._with_cells(list(filter(None, wanted)), bar, optional=optional)

    def review(row: tuple[int, Row, Cells]) -> tuple[int, str | None]:
        return row[0], group_of(row[2][tally.by]) if tally.by else None

    tally.distrust(_UNMEASURED)
    checker = _Checker(tally)
    for (_, group), own in groupby(_by_review(rows, str(reader)), review):
        sentences = _sentences((row[1:] for row in own), assume_mentioned)
        readings = (checker.completed(*each) for each in sentences)
        opening = list(islice(readings, _OPENING))
        if foreign(" ".join(each.text for each in opening), checker.languages):
            tally.unread += 1
            deque(readings, 0)  # the checker must see every row
        else:
            tally.add(chain(opening, readings), group)
    if tally.unread and not tally.all.reviews:
        raise InputError(
            f"{reader} has no review in a language that the model learnt "
            f"({', '.join(checker.languages)}); label some of them, or use absa analyse"
        )
    if not tally.all.reviews:
        raise InputError(f"{reader} has no predictions")


class _Checker:
    """Gives the tally its audit, and takes it away unless every sentence is as it was written."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.number = tally, 0
        self.audit: object = None  # the first row's cell
        self.languages: Sequence[str] = ()  # those that the model reads, if that is known

    def completed(self, reading: Reading, cells: Cells) -> Reading:
        """With its chances, if they can be trusted."""
        try:
            if self.audit is None:
                self.audit = cells[AUDIT] or ""
                if self.audit:
                    self.tally.audit = evidence.unpacked(self.audit)
                    self.languages = self.tally.audit.languages
            if not (audit := self.tally.audit) or not cells[CHANCES]:
                return reading
            number, checksum, chances = Evidence.parse(cells[CHANCES])
            if cells[AUDIT] and cells[AUDIT] != self.audit:  # whole files may follow one another
                return reading
            last, self.number = 0 if cells[AUDIT] else self.number, number
            opinions = evidence.checksum(opinion[:2] for opinion in reading.opinions)
            if (number, checksum) == (last + 1, opinions):
                return reading._replace(
                    chances=chances.reshape(len(audit.categories), len(audit.labels))
                )
        except BAD_JSON:
            pass
        self.tally.distrust(_CHANGED)
        return reading


def _sentences(
    rows: Iterable[tuple[Row, Cells]], assume_mentioned: bool
) -> Iterator[tuple[Reading, Cells]]:
    """Each sentence of a review, with the cells of its first row."""
    held: tuple[Reading, Cells] | None = None
    opinions: list[Opinion] = []
    for row, cells in rows:
        text = uncell(row.sentence.text)
        if not held or cells[CHANCES] or text != held[0].text or len(opinions) > MAX_ASPECTS:
            yield from [held] if held else ()
            held = Reading(text, row.sentence.id, opinions := []), cells
        opinions += [
            _opinion(uncell(aspect.category), aspect.label, cells)
            for aspect in row.sentence.aspects
            if aspect.category and aspect.label and (assume_mentioned or _is_mentioned(row, cells))
        ]
    yield from [held] if held else ()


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
        confidence = 1.0
    return Opinion(category, label, confidence, list(map(str, words)))
