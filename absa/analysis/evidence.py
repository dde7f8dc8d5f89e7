"""What a head reads: the encoders' features, put on scales that hold for any model and domain.

Shapes: S texts of K clauses in all, C categories, D the width of an embedding.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from absa.analysis import seeds
from absa.analysis.encoders import Embed, Encode, Features
from absa.analysis.reviews import Review, clauses

_SHARPNESS = 2.0  # of the competition for a clause
_ALIKE = 0.68  # the cosine over which two names mean the same
_RATED = 5  # reviews with one rating before it counts half


class Evidence(NamedTuple):
    texts: int
    owners: Tensor  # [K] the text that each clause is part of
    meaning: Tensor  # [K, D] less the reviews' mean
    topics: Tensor  # [K, C, 6] nearness, its mean, two shares of the clause, a name and a cue
    tone: Tensor  # [K, 7] 1, the sentiment, its size, two axes of meaning, the mood and the stars


class Topics:
    """How far clauses are about each category. The `sample` of embeddings sets the scale.

    A category that is named like one of the seeds' families takes its aspects as *kin*. The other
    aspects are rivals, so that a clause need not be about any category.
    """

    def __init__(self, categories: Mapping[str, str], embed: Embed, sample: Tensor) -> None:
        names = [" ".join(re.split(r"[\s_#/]+", name.lower())) for name in categories]
        described = [about or name for name, about in zip(names, categories.values(), strict=True)]
        self.own = normalize(_prototypes(names, embed) + _prototypes(described, embed))
        self.aspects = _prototypes(seeds.ASPECTS, embed)
        self.kin, cues = _kin(names, embed)
        self.named = [_stems(_words(name)) for name in names]
        self.cued = [_stems([*_words(name), *own]) for name, own in zip(names, cues, strict=True)]
        nearness = sample @ self.aspects.T
        self.zero, self.unit = nearness.mean(), nearness.std(0, correction=0).mean().clamp(min=0.01)
        self.usual = self._near(sample, self.own).mean(0)

    def __call__(self, texts: Sequence[str], meaning: Tensor) -> Tensor:
        """`[K, C, 6]`"""
        aspects = self._near(meaning, self.aspects)
        kin = torch.stack([aspects.masked_fill(~own, -torch.inf).amax(1) for own in self.kin], 1)
        near = self._near(meaning, self.own).maximum(kin)
        rivalled = (_SHARPNESS * torch.cat([near, aspects[:, ~self.kin.any(0)]], 1)).log_softmax(1)
        shares = (_SHARPNESS * near).softmax(1), rivalled[:, : len(self.own)]
        found = (
            torch.tensor([[bool(stems.search(text)) for stems in own] for text in texts])
            for own in (self.named, self.cued)
        )
        return torch.stack([near, self.usual.expand_as(near), *shares, *found], 2)

    def _near(self, meaning: Tensor, prototypes: Tensor) -> Tensor:
        return (meaning @ prototypes.T - self.zero) / self.unit


class Tone:
    """Whether clauses hold an opinion and which, on scales that the seed sentences set."""

    def __init__(self, encode: Encode) -> None:
        bad, plain, good = map(encode, (seeds.COMPLAINTS, seeds.NO_OPINION, seeds.PRAISE))
        low, none, high = (each.meaning.mean(0) for each in (bad, plain, good))
        self.axes = torch.stack([_axis(low, high), _axis(none, (low + high) / 2)], 1)
        self.strength = torch.cat([bad.sentiment, good.sentiment]).abs().mean().clamp(min=0.1)
        self.centre = (low + none + high) / 3

    def __call__(self, features: Features) -> Tensor:
        sentiment = features.sentiment / self.strength
        own = torch.stack([torch.ones_like(sentiment), sentiment, sentiment.abs()], 1)
        return torch.cat([own, (features.meaning - self.centre) @ self.axes], 1)


class Clauses(NamedTuple):
    texts: list[str]
    owners: Tensor
    features: Features

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], encode: Encode) -> "Clauses":
        """Each of the `texts` is a list of sentences."""
        cut = [[clause for sentence in text for clause in clauses(sentence)] for text in texts]
        flat = [clause for own in cut for clause in own]
        return cls(flat, torch.repeat_interleave(torch.tensor([*map(len, cut)])), encode(flat))


class Context:
    """A review's *mood* is its clauses' mean sentiment, and its stars stand for their usual mood.

    So any scale of ratings serves, and a column that says nothing of sentiment changes nothing.
    """

    def __init__(self, tone: Tone, sample: Sequence[Review], read: Clauses, rated: bool) -> None:
        self.strength = tone.strength
        moods, by_rating = self._moods(read, len(sample)), defaultdict(list)
        for review, mood in zip(sample, (moods - moods.mean()).tolist(), strict=True):
            if rated and review.rating is not None:
                by_rating[review.rating].append(mood)
        self.stars: dict[str | None, float] = {
            rating: sum(own) / (len(own) + _RATED) for rating, own in by_rating.items()
        }

    def __call__(self, reviews: Sequence[Review], read: Clauses) -> Tensor:
        """`[reviews, 2]`"""
        stars = torch.tensor([self.stars.get(review.rating, 0.0) for review in reviews])
        return torch.stack([self._moods(read, len(reviews)), stars], 1)

    def _moods(self, read: Clauses, count: int) -> Tensor:
        total = torch.zeros(count).index_add(0, read.owners, read.features.sentiment)
        return total / self.strength / (read.owners.bincount(minlength=count) + 1)


def _axis(start: Tensor, end: Tensor) -> Tensor:
    """A step from `start` to `end` moves the product with this by 1."""
    return (end - start) / (end - start).square().sum().clamp(min=0.01)


def _prototypes(names: Sequence[str], embed: Embed) -> Tensor:
    texts = [form.format(name) for name in names for form in seeds.TEMPLATES]
    return normalize(embed(texts).unflatten(0, (len(names), -1)).mean(1))


def _kin(names: Sequence[str], embed: Embed) -> tuple[Tensor, list[list[str]]]:
    """`[C, aspects]`, and each category's words. An aspect that names one is kin to no other."""
    alike = embed(names) @ embed(seeds.ASPECTS).T > _ALIKE
    kin, cues = alike.clone(), [list[str]() for _ in names]
    for heads, members, words in seeds.FAMILIES:
        places = [seeds.ASPECTS.index(word) for word in (*heads, *members)]
        belongs = alike[:, places[: len(heads)]].any(1)
        kin[:, places] |= belongs[:, None] & ~alike[:, places].any(0)
        for own in compress(cues, belongs):
            own += words
    return kin, [[*compress(seeds.ASPECTS, row), *own] for row, own in zip(kin, cues, strict=True)]


def _stems(words: Sequence[str]) -> re.Pattern[str]:
    """Finds a word that starts like one of these. A short one must be all of it."""

    def pattern(word: str) -> str:
        if not word.isascii():
            return re.escape(word[:5])
        return rf"\b{re.escape(word[:5])}" + r"s?\b" * (len(word) < 5)

    return re.compile("|".join(map(pattern, words)), re.IGNORECASE)


def _words(name: str) -> list[str]:
    """Those that say something, which "and" or "of" does not."""
    return [word for word in name.split() if len(word) > 3] or [name]
