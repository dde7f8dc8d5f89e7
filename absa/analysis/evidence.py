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
_MOOD, _STARS = 10, (11, 12, 13)  # their columns of the tone
_CANDID = 0.4  # what is left of the doubt that stars cast on an opinion, if it is in plain words


class Evidence(NamedTuple):
    texts: int
    owners: Tensor  # [K] the text that each clause is part of
    vectors: Tensor  # [K, D] less the reviews' mean
    topics: Tensor  # [K, C, 10] as `Topics` gives them
    tone: Tensor  # [K, 17] as `in_context` gives it

    @property
    def moods(self) -> Tensor:
        """`[S]` that of each text's review."""
        return torch.zeros(self.texts).index_put((self.owners,), self.tone[:, _MOOD])

    def unrated(self) -> "Evidence":
        """As if the reviews had no stars."""
        return self._replace(tone=self.tone.index_fill(1, torch.tensor(_STARS), 0))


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
    scores: Tensor  # [K, 3] whether each has a written score that is low, middling or high

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], encode: Encode) -> "Clauses":
        """Each of the `texts` is a list of sentences."""
        cut = [[clause for sentence in text for clause in clauses(sentence)] for text in texts]
        flat = [clause.text for own in cut for clause in own]
        scores = [[each.side == side for side in (-1, 0, 1)] for own in cut for each in own]
        owners = torch.repeat_interleave(torch.tensor([*map(len, cut)]))
        return cls(flat, owners, encode(flat), torch.tensor(scores).float())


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


def in_context(read: Clauses, tone: Tone, context: Tensor, is_english: bool) -> Tensor:
    """`[K, 17]` the `Tone`, whether there is a word of complaint or of praise, the mood's agreement
    with the sentiment, the mood's size, the `Context` of each clause's text, and written scores.

    What sounds like a complaint in a five-star review is seldom one, unless it has a word of
    complaint. The same goes for praise in a one-star review. Those words are English, so other
    languages get the mean of the two.
    """
    own, worded = context[read.owners], torch.zeros(len(read.texts), 2)
    if is_english:
        found = ({mark for _, mark in marks(words(text))} for text in read.texts)
        worded = torch.tensor([(COMPLAINT in each, PRAISE in each) for each in found]).float()
    own[:, 2:] *= 1 - (1 - _CANDID) * (worded if is_english else 0.5)
    agreement, size = own[:, 0] * tone.sentiment(read.features), own[:, 0].abs()
    return torch.column_stack([tone(read.features), worded, agreement, size, own, read.scores])
