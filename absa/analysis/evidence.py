"""What a head reads: the encoders' features, put on scales that hold for any model and domain.

Shapes: S texts of K clauses in all, C categories, D the width of both models' vectors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from absa.analysis import seeds
from absa.analysis.clauses import clauses
from absa.analysis.encoders import Encode, Features
from absa.analysis.reviews import Review
from absa.analysis.stars import Stars, stars_of
from absa.data.lexicon import COMPLAINT, PRAISE, marks
from absa.data.tokens import words

_STRONGEST = 1.2
_MOOD = 6  # its column of the tone, which the stars' follow
_CANDID = 0.4  # what is left of the doubt that stars cast on an opinion, if it is in plain words


class Evidence(NamedTuple):
    texts: int
    owners: Tensor  # [K] the text that each clause is part of
    vectors: Tensor  # [K, D] less the reviews' mean
    topics: Tensor  # [K, C, 7] as `Topics` gives them
    tone: Tensor  # [K, 10] as `Tone` gives it, then `in_context`

    @property
    def moods(self) -> Tensor:
        """`[S]` that of each text's review."""
        return torch.zeros(self.texts).index_put((self.owners,), self.tone[:, _MOOD])

    def unrated(self) -> "Evidence":
        """As if the reviews had no stars."""
        return self._replace(tone=self.tone * (torch.arange(self.tone.shape[1]) <= _MOOD))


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
    """A review's *mood*, which is its clauses' mean sentiment, and what its stars say."""

    def __init__(self, tone: Tone, sample: Sequence[Review], read: Clauses) -> None:
        self.tone = tone
        ratings, moods = (review.rating for review in sample), self._moods(read, len(sample))
        self.stars = stars_of(zip(ratings, moods.tolist(), strict=True))

    def __call__(self, reviews: Sequence[Review], read: Clauses) -> Tensor:
        """`[reviews, 4]` the mood, the stars' lead, and whether they are the most or the fewest."""
        stars = (self.stars.get(review.rating, Stars()) for review in reviews)
        own = torch.tensor([(lead, end > 0, end < 0) for lead, end in stars])
        return torch.column_stack([self._moods(read, len(reviews)), own])

    def _moods(self, read: Clauses, count: int) -> Tensor:
        total = torch.zeros(count).index_add(0, read.owners, self.tone.sentiment(read.features))
        return total / (read.owners.bincount(minlength=count) + 1)


def in_context(read: Clauses, context: Tensor, is_english: bool) -> Tensor:
    """`[K, 4]` from the `Context` of each clause's text.

    What sounds like a complaint in a five-star review is seldom one, unless it has a word of
    complaint. The same goes for praise in a one-star review. Those words are English, so other
    languages get the mean of the two.
    """
    own = context[read.owners]
    if not is_english:
        own[:, 2:] *= (1 + _CANDID) / 2
        return own
    for row in own[:, 2:].any(1).nonzero()[:, 0].tolist():
        against = COMPLAINT if own[row, 2] else PRAISE
        if any(mark == against for _, mark in marks(words(read.texts[row]))):
            own[row, 2:] *= _CANDID
    return own
