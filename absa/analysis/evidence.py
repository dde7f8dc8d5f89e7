"""What a head reads: the encoders' features, put on scales that hold for any model and domain.

Shapes: S texts of K clauses in all, C categories, D the width of both models' vectors.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from absa.analysis import seeds
from absa.analysis.clauses import clauses
from absa.analysis.encoders import Encode, Features
from absa.analysis.reviews import Review

_STRONGEST = 1.2
_RATED = 5  # reviews with one rating before it counts half


class Evidence(NamedTuple):
    texts: int
    owners: Tensor  # [K] the text that each clause is part of
    vectors: Tensor  # [K, D] less the reviews' mean
    topics: Tensor  # [K, C, 7] as `Topics` gives them
    tone: Tensor  # [K, 8] as `Tone` gives it, then the mood and the stars

    @property
    def moods(self) -> Tensor:
        """`[S]` that of each text's review."""
        return torch.zeros(self.texts).index_put((self.owners,), self.tone[:, -2])


class _Axes(NamedTuple):
    """From complaints to praise, and from no opinion to either. Each of those steps is 1 long."""

    centre: Tensor
    directions: Tensor

    @classmethod
    def of(cls, bad: Tensor, plain: Tensor, good: Tensor) -> "_Axes":
        low, none, high = bad.mean(0), plain.mean(0), good.mean(0)
        steps = torch.stack([high - low, (low + high) / 2 - none], 1)
        return cls((low + none + high) / 3, steps / steps.square().sum(0).clamp(min=0.01))

    def __call__(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) @ self.directions


class Tone:
    """Whether clauses hold an opinion and which, on scales that the seed sentences set."""

    def __init__(self, encode: Encode) -> None:
        bad, plain, good = map(encode, (seeds.COMPLAINTS, seeds.NO_OPINION, seeds.PRAISE))
        self.meaning, self.feeling = (_Axes.of(bad[at], plain[at], good[at]) for at in (0, 1))
        sizes = torch.cat([bad.sentiment, good.sentiment]).abs()
        self.strength = sizes.quantile(0.25).clamp(min=0.1)

    def __call__(self, features: Features) -> Tensor:
        """`[K, 6]` 1, the sentiment, its size, the meaning's two axes and the feeling's second."""
        sentiment = self.sentiment(features)
        own = torch.ones_like(sentiment), sentiment, sentiment.abs()
        axes = self.meaning(features.meaning), self.feeling(features.feeling)[:, 1]
        return torch.column_stack([*own, *axes])

    def opinion(self, features: Features) -> Tensor:
        """`[K]` a weight that is higher for an opinion than for a plain statement."""
        return self.meaning(features.meaning)[:, 1].sigmoid()

    def sentiment(self, features: Features) -> Tensor:
        """Near 1 or -1 for any plain opinion, however sure of itself the model is."""
        return (features.sentiment / self.strength).clamp(-_STRONGEST, _STRONGEST)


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
        self.tone = tone
        moods, by_rating = self._moods(read, len(sample)), defaultdict(list)
        for review, mood in zip(sample, moods.tolist(), strict=True):
            if rated and review.rating is not None:
                by_rating[review.rating].append(mood)
        self.usual: dict[str | None, float] = {  # the mood of each rating
            rating: sum(own) / (len(own) + _RATED) for rating, own in by_rating.items()
        }
        self.stars: dict[str | None, float] = {  # and how far it is from that of all the reviews
            rating: (sum(own) - len(own) * moods.mean().item()) / (len(own) + _RATED)
            for rating, own in by_rating.items()
        }

    def __call__(self, reviews: Sequence[Review], read: Clauses) -> Tensor:
        """`[reviews, 2]`"""
        stars = torch.tensor([self.stars.get(review.rating, 0.0) for review in reviews])
        return torch.stack([self._moods(read, len(reviews)), stars], 1)

    def _moods(self, read: Clauses, count: int) -> Tensor:
        total = torch.zeros(count).index_add(0, read.owners, self.tone.sentiment(read.features))
        return total / (read.owners.bincount(minlength=count) + 1)
