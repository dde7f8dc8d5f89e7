"""`analyse`: from reviews, and perhaps labels or categories, to a report."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Any

import torch

from absa.analysis.encoders import Encoders, Names, names_for
from absa.analysis.labelled import Known, Labelled
from absa.analysis.reviews import Reviews, read_reviews
from absa.analysis.stars import Stars
from absa.analysis.study import Study
from absa.data.languages import foreign
from absa.distributed.torchrun import check_device
from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.progress import Progress
from absa.readers import frames
from absa.readers.reader import Reader
from absa.readers.records import Sentence, quoted
from absa.report.findings import Findings
from absa.report.likeness import FEWEST
from absa.report.rendering import page, rows
from absa.report.tally import COMPLAINTS, PRAISE, Opinion, Reading, Tally, sides_of

Texts = Any  # a path, a Reader, a data frame, or strings or Sentence records
Categories = Iterable[str] | Mapping[str, str]

OPINIONS = ("review_number", "id", "text", "aspect", "label", "probability", "certainty")
_MOST_CATEGORIES = 100
_COUNTED = 0.3  # the chance at which counts are about right, in angry reviews too
_UNHAPPY = -0.2  # a mood
_CERTAINTIES = {"likely": 0.6, "uncertain": _COUNTED, "unlikely": -1.0}  # over these chances
_TEMPER = 0.75  # it fits how often complaints were right on the tuning reviews
_TRUST = 2.5  # a head has already weighed each category's labels against its prior


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found. A table is a data frame if the reviews were, or else a list of dicts.

    Attributes:
        shares: The rows of the report's CSV file: each category's praise and complaints.
        opinions: A row for each model-labelled opinion, with its certainty, or for a sentence
            without one.
        doubt: Why the shares have no intervals, or None if they have.
    """

    shares: Any
    opinions: Any = field(repr=False)
    doubt: str | None
    _findings: Findings = field(repr=False)

    @property
    def cautions(self) -> list[str]:
        """What else to know before quoting the shares, as the top of the page says it."""
        return self._findings.cautions

    def page(self, title: str = "What the reviews say") -> str:
        """The report, as HTML."""
        return page(self._findings, title)


def analyse(
    reviews: Texts,
    labels: Texts | None = None,
    categories: Categories | None = None,
    *,
    by: str | None = None,
    rating: str | None = None,
    language: str | None = None,
    praise: Sequence[str] = ("positive",),
    complaint: Sequence[str] = ("negative",),
    threshold: float = 0.0,
    embedder: str | None = None,
    sentiment_model: str | None = None,
    device: str | torch.device = "cpu",
    progress: bool = False,
) -> Analysis:
    """Finds what reviews praise and complain about, with pretrained models that it downloads.

    Args:
        reviews: A path, a `Reader`, a data frame, or a list of strings or `Sentence`.
        labels: Labelled reviews, likewise. They teach the model, and give the shares intervals.
        categories: Names, or a dict of names and descriptions. By default they are those of the
            labels, and without labels they are proposed.
        by: A column whose values, or months, are compared.
        rating: The column of star ratings, if its name is unusual, or "" for none.
        language: That of the reviews. By default it is detected.
        praise: The labels that mean praise.
        complaint: The labels that mean a complaint.
        threshold: Leaves less probable guesses out of `opinions`. 0.5 keeps few, and surer ones.
        embedder: A sentence embedding model, on the hub or in a folder, in place of the usual one.
        sentiment_model: A sentiment classifier or embedder, likewise.
        device: The torch device of the pretrained models.
        progress: Whether to show progress on standard error.

    Raises:
        InputError: A file, a category or a model cannot be used.

    Example:
        >>> texts = ["Lovely patio, rude staff. We came on a Tuesday.", "The soup was cold."]
        >>> texts += ["The website is horrible and confusing."]
        >>> names = ["food", "service", "ambience", "other"]
        >>> for row in absa.analyse(texts, categories=names, threshold=0.3).opinions:
        ...     print(row["review_number"], row["aspect"], row["label"])
        1 service negative
        1 ambience positive
        1 None None
        2 food negative
        3 other negative
    """
    tally, models = Tally(sides_of(praise, complaint), by), (embedder, sentiment_model, device)
    request = Request(
        reviews,
        labels,
        described(() if categories is None else categories),
        by,
        rating,
        language,
        *models,
    )
    opinions = _table(OPINIONS, [*count(request, tally, Progress(progress), threshold)], reviews)
    header, *figures = rows(found := Findings(tally))
    return Analysis(_table(header, figures, reviews), opinions, found.doubt, found)


@dataclass(frozen=True)
class Request:
    """What the user gives. `analyse` documents each field."""

    reviews: Texts
    labels: Texts | None = None
    categories: Mapping[str, str] = field(default_factory=dict)
    by: str | None = None
    rating: str | None = None
    language: str | None = None
    embedder: str | None = None
    sentiment_model: str | None = None
    device: str | torch.device = "cpu"

    def read(self, sides: Mapping[str, str], progress: Progress) -> tuple[Reviews, Labelled | None]:
        """It comes first, so that a mistake in the input is found before any download."""
        reviews = read_reviews(_source(self.reviews), self.by, self.rating, self.language)
        known = self.names(reviews).languages
        if not (reviews := reviews.only_in(known)).each:
            raise InputError(
                f"the models cannot read the reviews' language, taken as {reviews.language!r}; "
                "correct --language, or give an --embedder and a --sentiment-model that read it"
            )
        count = sum(len(review.sentences) for review in reviews.each)
        rated = f"; star ratings from {reviews.rating_column!r}" if reviews.rating_column else ""
        about = f"sentences: {count:,}; language: {reviews.language}{rated}"
        progress.say(visible(f"reviews: {len(reviews.each):,}; {about}"))
        if self.labels is None:
            return reviews, None
        source, name = _source(self.labels), "the labelled data"
        if isinstance(source, Reader):
            source, name = replace(source, task="category").grouped(), str(source)
        read = {text for review in reviews.each for text in review.sentences}
        texts = [x for x in source if x.text in read or not foreign(x.text, known)]
        labelled = Labelled(texts, reviews, name)
        labelled.check(sides, self.categories)
        counts = ", ".join(f"{name} {n}" for name, n in labelled.categories.most_common(30))
        drawn = f"{len(labelled.texts):,}, of which {len(labelled.random):,} measure the error"
        progress.say(visible(f"labelled texts: {drawn}; {counts}"))
        return reviews, labelled

    def names(self, reviews: Reviews) -> Names:
        return names_for(reviews.language, self.embedder, self.sentiment_model)

    def study(
        self,
        reviews: Reviews,
        labelled: Labelled | None,
        sides: Mapping[str, str],
        progress: Progress,
    ) -> Study:
        encoders = Encoders(self.names(reviews), progress, check_device(self.device))
        study = Study(reviews, encoders, self.categories, labelled, sides, progress)
        if not (labelled or self.categories):
            progress.say(visible(f'proposed: --categories "{typed(study.categories)}"'))
        return study


def count(
    request: Request, tally: Tally, progress: Progress, threshold: float
) -> Iterator[list[Any]]:
    """Fills the tally, and meanwhile yields the `OPINIONS` of each sentence, or one empty row."""
    if not 0 <= threshold <= 1:
        raise InputError(f"the threshold must be from 0 to 1, not {threshold}")
    reviews, labelled = request.read(tally.sides, progress)
    if labelled:
        labelled.check_whole(tally.sides, request.categories)
    study = request.study(reviews, labelled, tally.sides, progress)
    tally.audit = study.audit()
    tally.unmeasured = (
        "None of the labelled reviews was drawn at random, so none measures the model's mistakes."
        if labelled
        else "No reviews were labelled, so nothing measures the model's mistakes (see absa label)."
    )
    tally.notes += _notes(request, reviews, study)
    tally.descriptions, tally.unread = study.categories, reviews.unread
    tally.trust, tally.labels_are_whole = _TRUST, bool(labelled and labelled.are_whole)
    known = Known(labelled, study.categories)
    counted = known.reviews if len(reviews.each) - len(known.reviews) >= FEWEST else {}
    unheard, whole = 0, bool(labelled and labelled.are_reviews)
    for review, texts, chances, audited, mood in study.answers(whole):
        readings, id = [], review.id or str(review.number)
        least, stars = study.thresholds(chances), study.context.stars.get(review.rating, Stars())
        for text, own, measured in zip(texts, chances, audited, strict=True):
            opinions = [_tempered(each, tally.sides) for each in study.opinions(text, own, least)]
            yield from ([review.number, review.id, text, *x] for x in _listed(opinions, threshold))
            opinions = list(_counted(opinions, tally.sides, stars))
            readings.append(Reading(text, id, opinions, measured, known.of(review, text)))
        tally.add(readings, review.group, counted.get(review.number))
        sides = {tally.sides.get(each.label) for own in readings for each in own.opinions}
        unheard += mood < _UNHAPPY and COMPLAINTS not in sides
    if not labelled and unheard >= max(3, len(reviews.each) / 20):
        tally.notes.append(_unheard(unheard, study.topics.rest is not None))
        progress.say(tally.notes[-1])


def _unheard(reviews: int, has_rest: bool) -> str:
    unhappy = f"{reviews:,} reviews sound unhappy and have no complaint"
    if has_rest:
        return (
            f"{unhappy} that is clear enough to count, so complaints may be commoner than shown. "
            "To correct the shares, label some reviews (see absa label)."
        )
    return (
        f"{unhappy} in these categories. To count them, add or describe categories; "
        'one named "overall" takes what fits no other.'
    )


def _tempered(opinion: Opinion, sides: Mapping[str, str]) -> Opinion:
    """A head is too sure of complaints, so their odds shrink towards `_COUNTED`."""
    if sides.get(opinion.label) != COMPLAINTS:
        return opinion
    yes = opinion.confidence**_TEMPER * _COUNTED ** (1 - _TEMPER)
    no = (1 - opinion.confidence) ** _TEMPER * (1 - _COUNTED) ** (1 - _TEMPER)
    return opinion._replace(confidence=yes / (yes + no))


def _listed(opinions: Sequence[Opinion], threshold: float) -> list[list[Any]]:
    """A text that has none to list is marked as uncertain if a fainter opinion still counts."""
    listed = [
        [c, label, round(p, 4), _certainty(p)] for c, label, p, _ in opinions if p >= threshold
    ]
    counts = any(each.confidence > _COUNTED for each in opinions)
    return listed or [[None, None, None, "uncertain" if counts else None]]


def _certainty(chance: float) -> str:
    return next(word for word, least in _CERTAINTIES.items() if chance > least)


def _counted(
    opinions: Sequence[Opinion], sides: Mapping[str, str], stars: Stars
) -> Iterator[Opinion]:
    """Those that a share counts where nothing corrects it. The faint ones would add up.

    A chance covers two guesses, the category and its label, and a confidence only one. It is far
    lower for an opinion that goes against the review's stars.
    """
    against = {1: COMPLAINTS, -1: PRAISE}.get(stars.end, "")
    for each in opinions:
        if each.confidence > _COUNTED:
            power = 3 if sides.get(each.label) == against else 0.7  # so a likely one is quoted
            yield each._replace(confidence=each.confidence**power)


def _notes(request: Request, reviews: Reviews, study: Study) -> Iterator[str]:
    if reviews.blank:
        left = f"Reviews that say nothing are left out: {reviews.blank:,}."
        yield f"{left} The shares are of the other {len(reviews.each):,}."
    names = " and ".join(os.path.basename(name.rstrip("/")) for name in study.models)
    student = ", through a student that learnt from them" if study.has_student else ""
    stars = (
        ", with the help of the star ratings" if any(map(any, study.context.stars.values())) else ""
    )
    yield f"The opinions are model-labelled, by {names}{student}{stars}."
    if not (study.labelled or request.categories):
        yield "The categories were proposed from the reviews' own words."


def described(categories: Categories) -> dict[str, str]:
    """Names with their descriptions. A string is a name, or "name: description"."""
    if isinstance(categories, str):
        raise InputError(f"categories must be a list or a dict, not {quoted(categories)}")
    if isinstance(categories, Mapping):
        pairs = [(name, about or "") for name, about in categories.items()]
    else:
        pairs = [str(each).partition(":")[::2] for each in categories]
    found: dict[str, str] = {}
    for name, about in ((" ".join(str(x).split()) for x in pair) for pair in pairs):
        if not name or name.casefold() in map(str.casefold, found):
            problem = f"{quoted(name)} comes twice" if name else "one has none"
            raise InputError(f"each category needs a name of its own, and {problem}")
        found[name] = about
    if len(found) > _MOST_CATEGORIES:
        raise InputError(f"{len(found)} categories are over the limit of {_MOST_CATEGORIES}")
    return found


def typed(categories: Mapping[str, str]) -> str:
    """As `--categories` takes them."""
    each = [f"{name}: {about}" if about else name for name, about in categories.items()]
    return "; ".join(each) + ";" * (len(each) == 1)


def _source(texts: Texts) -> Reader | list[Sentence]:
    if isinstance(texts, Reader):
        return texts
    if isinstance(texts, str | os.PathLike) or frames.is_frame(texts):
        return Reader(texts)
    cells = (
        "" if each is None or (isinstance(each, float) and isnan(each)) else each for each in texts
    )
    return [each if isinstance(each, Sentence) else Sentence(each) for each in cells]


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]], like: Texts) -> Any:
    if frames.is_frame(like):
        return frames.like(
            like, {name: [row[at] for row in rows] for at, name in enumerate(header)}
        )
    return [dict(zip(header, row, strict=True)) for row in rows]
