"""The sheet of sentences to label next, with the model's guesses.

Whole reviews are drawn at random, since only those can measure the model's error. The rest are
chosen to teach it: for each category in turn, the sentence that is nearest to an even chance of
being a complaint.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from absa.analysis.labelled import Labelled
from absa.analysis.reviews import Review
from absa.analysis.run import Request
from absa.analysis.study import Answer, Study, drawn
from absa.errors import InputError
from absa.io.escaping import BOM, csv_header, csv_lines, visible
from absa.io.files import log
from absa.io.progress import Progress
from absa.readers.tools.sheets import CHOSEN, HEADER, RANDOM, guess, review_of
from absa.report.tally import COMPLAINTS

Names = Mapping[int, str]  # of the reviews, by their numbers

_RANDOM = 0.75  # of the new sentences
_POOL = 10  # sentences that are read for each one on the sheet


class Entry(NamedTuple):
    id: str  # such as "review 12:3"; a spreadsheet would take 12:3 for a time
    text: str
    opinions: Sequence[tuple[str | None, str | None]]
    drawn: str
    checked: bool = False
    guess: str | None = None  # the model's own opinions, for a new sentence


def entries(
    request: Request, size: int, sides: Mapping[str, str], progress: Progress
) -> list[Entry]:
    """About `size` new sentences, and then all that are labelled already."""
    reviews, labelled = request.read(sides, progress)
    names = _names(reviews.each)
    earlier = _earlier(labelled, names, request.categories) if labelled else []
    done = {entry.text for entry in earlier if entry.drawn == RANDOM}
    ids = {review_of(entry.id) for entry in earlier if entry.drawn == RANDOM}
    left = [review for review in reviews.each if names[review.number] not in ids]
    if not (left := [review for review in left if not done.issuperset(review.sentences)]):
        raise InputError("every review is labelled already")
    pool = reviews._replace(each=drawn(left, _POOL * size))
    study = request.study(pool, labelled, sides, progress)

    answers, random = study.answers(), list[Entry]()
    while len(random) < _RANDOM * size and (answer := next(answers, None)):
        random += _guessed(study, answer, names, RANDOM)
    taught = {entry.text: entry for entry in earlier if entry.drawn == CHOSEN}
    for at, entry in enumerate(random):
        if known := taught.pop(entry.text, None):
            random[at] = entry._replace(opinions=known.opinions, checked=known.checked, guess=None)
            earlier.remove(known)
    seen = {entry.text for entry in (*earlier, *random)}
    chosen = islice(_doubtful(study, list(answers), names, seen), max(size - len(random), 0))
    return [*random, *chosen, *earlier]


def sheet(entries: Sequence[Entry]) -> str:
    rows = (
        (entry.id, entry.text, *opinion, "x" if entry.checked else None, entry.drawn, entry.guess)
        for entry in entries
        for opinion in entry.opinions or [(None, None)]
    )
    return BOM + csv_header(HEADER) + csv_lines(rows)


def _names(reviews: Sequence[Review]) -> Names:
    """A review is named by its id, and by its place too where others have that id."""
    ids = Counter(review.id for review in reviews)
    return {
        number: f"review {id}" + f" ({number})" * (ids[id] > 1) for _, number, id, *_ in reviews
    }


def _guessed(study: Study, answer: Answer, names: Names, drawn: str) -> Iterator[Entry]:
    for place, (text, chances) in enumerate(zip(answer.texts, answer.chances, strict=True), 1):
        opinions = [each[:2] for each in study.opinions(text, chances, study.least)]
        yield Entry(
            f"{names[answer.review.number]}:{place}", text, opinions, drawn, guess=guess(opinions)
        )


def _doubtful(
    study: Study, answers: Sequence[Answer], names: Names, seen: set[str]
) -> Iterator[Entry]:
    guesses = [entry for answer in answers for entry in _guessed(study, answer, names, CHOSEN)]
    if not guesses:
        return
    chances = np.concatenate([answer.chances for answer in answers])
    complaints = chances @ [side == COMPLAINTS for side in study.sides]  # [sentences, categories]
    for place in abs(complaints - 0.5).argsort(0).ravel():
        if (entry := guesses[place]).text not in seen:
            seen.add(entry.text)
            yield entry


def _earlier(labelled: Labelled, names: Names, categories: Iterable[str]) -> list[Entry]:
    """They go on measuring the error only if they are whole reviews, cut into sentences."""
    alike = not labelled.are_reviews and labelled.random_reviews()
    if labelled.random and not alike:
        log.warning(
            "the earlier labels will only teach, since they are not whole reviews by sentence"
        )
    if new := labelled.lacking(categories):
        log.warning(visible(f"the earlier labels lack {new[0]!r}, so check them again for it"))
    homes = dict(zip(labelled.reviews, labelled.homes, strict=True))
    numbers, places = {key: n for n, key in enumerate(homes, 1)}, Counter[str]()
    entries = []
    for text, key in zip(labelled.texts, labelled.reviews, strict=True):
        kind = RANDOM if alike and not text.chosen else CHOSEN
        review = (kind == RANDOM and names.get(homes[key].number)) or f"earlier {numbers[key]}"
        places[review] += 1
        opinions = [(aspect.category, aspect.label) for aspect in text.aspects if aspect.category]
        entries.append(Entry(f"{review}:{places[review]}", text.text, opinions, kind, not new))
    return entries
