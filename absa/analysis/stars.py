"""What a column of ratings says of its reviews, whatever its scale."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

_HALF_TRUST = 5  # reviews with one rating
_SCALES = 5, 10, 100
_END = 0.15  # the part of a scale that is its top, or its bottom
_APART = 0.15  # the least between the moods of a scale's two halves
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_FULL = re.compile("[★⭐*]")


class Stars(NamedTuple):
    """What one rating says."""

    lead: float = 0.0  # of its reviews' mood over that of all the reviews
    end: int = 0  # 1 at the top of its scale, and -1 at the bottom


def stars_of(rated: Iterable[tuple[str | None, float]]) -> dict[str | None, Stars]:
    """From each review's rating and mood.

    The lead needs no scale, but is 0 in a file of one rating. The ends count only where the moods
    bear them out, so that a count of votes, or a grade whose best is 1, is not taken for stars.
    """
    moods = defaultdict[str, list[float]](list)
    for rating, mood in rated:
        if rating is not None:
            moods[rating].append(mood)
    usual = fmean([mood for own in moods.values() for mood in own] or [0])
    places = _places(list(moods))
    places = places if _rises(places, moods) else {}

    def stars(rating: str, own: Sequence[float]) -> Stars:
        place, mood = places.get(rating, 0.5), fmean(own)
        end = (place >= 1 - _END) - (place <= _END)
        doubted = end * mood < -_APART - 1 / len(own)
        return Stars((mood - usual) * len(own) / (len(own) + _HALF_TRUST), 0 if doubted else end)

    return {rating: stars(rating, own) for rating, own in moods.items()}


def _places(ratings: Sequence[str]) -> dict[str, float]:
    """From 0 to 1, for those such as "4", "4.0 out of 5 stars" or "★★★★☆"."""
    numbers = {
        rating: own
        for rating in ratings
        if (own := [float(x.replace(",", ".")) for x in _NUMBER.findall(rating)])
        or (own := [len(_FULL.findall(rating))]) != [0]
    }
    most = max(map(max, numbers.values()), default=0)
    top = next((scale for scale in _SCALES if most <= scale), None)
    return {rating: (own[0] - 1) / (top - 1) for rating, own in numbers.items()} if top else {}


def _rises(places: Mapping[str, float], moods: Mapping[str, Sequence[float]]) -> bool:
    """Whether the upper half of the scale is the happier, as far as there are reviews to tell."""
    low, high = (
        [mood for rating, place in places.items() if (place > 0.5) == up for mood in moods[rating]]
        for up in (False, True)
    )
    return min(len(low), len(high)) < _HALF_TRUST or fmean(high) - fmean(low) > _APART
