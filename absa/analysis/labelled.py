"""Labelled texts, and where they come from among the reviews."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
from statistics import fmean

import torch
from torch import Tensor

from absa.analysis.reviews import Review, Reviews, sentences
from absa.errors import InputError
from absa.evaluation.audit import review_keys
from absa.io.escaping import visible
from absa.io.files import log
from absa.readers.records import Sentence, quoted
from absa.readers.tools import sheets
from absa.report.tally import Labels

_SHORTEST = 12  # letters; a shorter piece could be part of any review
_RARER, _ALIKE = 10, 0.83  # a name so much rarer than another, and so like it, may be a slip
_WHOLE = 0.85  # of a review's letters
_TRIED = 20  # searches that fail before the texts are taken to be from other reviews


class Labelled:
    """`homes` has each text's review: one of the `reviews`, or else one made of labelled texts."""

    def __init__(self, texts: Sequence[Sentence], reviews: Reviews, name: str) -> None:
        self.name = name
        self.texts = [each for each in texts if each.text.strip()]
        aspects = [(a, each) for each in self.texts for a in each.aspects if a.category]
        if not aspects:
            raise InputError(f"{name} has no category; it needs the columns text, category, label")
        for aspect, each in aspects:
            if aspect.label is None:
                raise InputError(
                    f"{name}: {quoted(each.text)} has the category {quoted(aspect.category)} and "
                    "no label; give it one, or clear the category"
                )
        written = Counter(str(aspect.category) for aspect, _ in aspects)
        spelled = {name.casefold(): name for name, _ in reversed(written.most_common())}
        self.categories = Counter(spelled[name.casefold()] for name in written.elements())
        self.labels = Counter(str(aspect.label) for aspect, _ in aspects)
        self.cut = [sentences(each.text, reviews.language) or [each.text] for each in self.texts]
        self.random = [at for at, each in enumerate(self.texts) if not each.chosen]
        usual = self.random or range(len(self.texts))
        self.are_reviews = fmean(len(self.cut[at]) for at in usual) > 1.5

        found = _locate([each.text for each in self.texts], reviews.each)
        self.are_located = fmean(found[at] is not None for at in usual) >= 0.8
        found = found if self.are_located else [None] * len(found)
        keys = None if self.are_reviews else review_keys(self.texts)
        self.reviews = [
            f"id {keys[at]}" if keys else f"text {at}" if place is None else f"review {place}"
            for at, place in enumerate(found)
        ]
        own = defaultdict[str, list[str]](list)
        for review, cut in zip(self.reviews, self.cut, strict=True):
            own[review] += cut
        self.homes = [
            Review(own[review]) if place is None else reviews.each[place]
            for review, place in zip(self.reviews, found, strict=True)
        ]
        self.has_context = self.are_located or self.are_reviews or keys is not None

    def check(self, sides: Mapping[str, str], categories: Iterable[str]) -> None:
        """Against the labels and the `categories` that the user named."""
        if self.labels.keys().isdisjoint(sides):
            raise InputError(
                f"no label means praise or a complaint: {self.name} has the labels "
                f"{', '.join(sorted(self.labels)[:10])}; "
                "name those of each side with --praise and --complaint"
            )
        labels, named = {*sides, "neutral", "conflict"}, {name.casefold() for name in categories}
        own = Counter(name.casefold() for name in self.categories.elements())
        self._check_spelling("label", self.labels, labels, "--praise or --complaint")
        self._check_spelling("category", own, named, "--categories")
        for label in sorted(self.labels.keys() - labels):
            problem = f"the label {quoted(label)} counts as neither praise nor a complaint"
            log.warning(visible(f"{self.name}: {problem}: {self.labels[label]}"))

    def lacking(self, categories: Iterable[str]) -> list[str]:
        """Those that no text has. Whoever labelled the texts may not have looked for them."""
        own = set(map(str.casefold, self.categories))
        return [name for name in categories if name.casefold() not in own]

    def check_whole(self, sides: Mapping[str, str], categories: Iterable[str]) -> None:
        """A report would otherwise show as rare what was never labelled."""
        for name in self.lacking(categories):
            raise InputError(
                f"no labelled text has the category {quoted(name)}; leave it out, or label it on "
                "a new sheet from absa label, with these --labels and --categories"
            )
        for side in sorted({*sides.values()} - {*map(sides.get, self.labels)}):
            raise InputError(
                f"no label counts as {side}; label more reviews, at random and with all their "
                "opinions, as absa label draws them"
            )

    def _check_spelling(self, what: str, counts: Counter[str], named: set[str], flag: str) -> None:
        for name, count in counts.items():
            usual = named | {other for other in counts if counts[other] >= _RARER * count}
            if name not in named and (like := get_close_matches(name, sorted(usual), 1, _ALIKE)):
                raise InputError(
                    f"{self.name}: the {what} {quoted(name)} looks like a slip for "
                    f"{quoted(like[0])}; correct it, or name it with {flag} if it is meant"
                )

    def described(self, given: Mapping[str, str]) -> dict[str, str]:
        """The `given` categories and the texts' own, each once whatever its case."""
        names = {name.casefold(): name for name in (*self.categories, *given)}
        return {name: given.get(name, "") for name in sorted(names.values())}

    def truth(self, categories: Sequence[str], labels: Sequence[str]) -> Tensor:
        """`[texts, categories, labels]`"""
        places = {name.casefold(): place for place, name in enumerate(categories)}
        truth = torch.zeros(len(self.texts), len(categories), len(labels), dtype=torch.bool)
        for row, text in enumerate(self.texts):
            for aspect in text.aspects:
                if aspect.category:
                    place = places[aspect.category.casefold()]
                    truth[row, place, labels.index(str(aspect.label))] = True
        return truth

    def random_reviews(self) -> list[str] | None:
        """The review of each text that was drawn at random, if those make up whole reviews."""
        keys = [self.reviews[at] for at in self.random]
        homes = {self.reviews[at]: self.homes[at] for at in self.random}
        labelled = sum(len(_letters(self.texts[at].text)) for at in self.random)
        written = sum(len(_letters("".join(home.sentences))) for home in homes.values())
        return keys if self.has_context and labelled >= _WHOLE * written else None

    @property
    def are_whole(self) -> bool:
        """Whether anything shows that no sentence was left out for having no opinion."""
        from_sheet = all(sheets.is_id(self.texts[at].id) for at in self.random)
        return self.are_reviews or from_sheet or bool(self.are_located and self.random_reviews())


class Known:
    """What the labels say of the reviews that they were found in. `categories` spells them."""

    def __init__(self, labelled: Labelled | None, categories: Iterable[str]) -> None:
        names = {name.casefold(): name for name in categories}
        self._texts = defaultdict[int, list[tuple[str, Labels]]](list)  # by their review's number
        drawn, homes = Counter[int](), {}
        for text, home in zip(labelled.texts, labelled.homes, strict=True) if labelled else ():
            own = {(names[a.category.casefold()], str(a.label)) for a in text.aspects if a.category}
            self._texts[home.number].append((letters := _letters(text.text), own))
            drawn[home.number] += len(letters) * (not text.chosen)
            homes[home.number] = home
        self.reviews: dict[int, Labels] = {  # those that were drawn at random and labelled whole
            number: {pair for _, own in self._texts[number] for pair in own}
            for number, home in homes.items()
            if number and drawn[number] >= _WHOLE * len(_letters("".join(home.sentences))) > 0
        }

    def of(self, review: Review, text: str) -> Labels | None:
        """The labels that reach into one of the review's texts, if any of it is labelled."""
        if review.number not in self._texts:
            return None
        letters, every = _letters(text), self._texts[review.number]
        found = [own for x, own in every if x and (letters in x or x in letters)]
        return {pair for own in found for pair in own} if found else None


def _locate(texts: Sequence[str], reviews: Sequence[Review]) -> list[int | None]:
    """The place of a review that holds each text, however it was cut."""
    whole = [_letters("".join(review.sentences)) for review in reviews]
    pieces = list(map(_letters, texts))
    exact, wanted = defaultdict(list), set(pieces)
    for place, review in enumerate(reviews):
        for piece in wanted & {whole[place], *map(_letters, review.sentences)}:
            exact[piece].append(place)

    found: list[int | None] = []
    for piece in pieces:
        places = exact[piece]
        hopeful = found.count(None) < _TRIED + len(found) / 2
        if not places and len(piece) >= _SHORTEST and hopeful:
            places += islice((place for place, text in enumerate(whole) if piece in text), 2)
        found.append(places[0] if len(places) == 1 else None)

    for step in (1, -1):  # a text such as "Great!" goes with the one before it, or the one after
        near = None
        for at in range(len(pieces))[::step]:
            if found[at] is None and near is not None and pieces[at] in whole[near]:
                found[at] = near
            near = found[at]
    return [
        next(iter(exact[piece]), None) if place is None else place
        for piece, place in zip(pieces, found, strict=True)
    ]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
