"""What a column of ratings says of its reviews, whatever its scale."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

_HALF_TRUST = 5  # reviews with one rating
_STRAY = 0.1  # of the reviews
_END = 0.15  # the part of a scale that is its top, or its bottom
_APART = 0.15  # the least between the moods of a scale's two halves
_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?")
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
    places = _places({rating: len(own) for rating, own in moods.items()})
    places = places if _rises(places, moods) else {}

    def stars(rating: str, own: Sequence[float]) -> Stars:
        place, mood = places.get(rating, 0.5), fmean(own)
        end = (place >= 1 - _END) - (place <= _END)
        doubted = end * mood < -_APART - 1 / len(own)
        return Stars((mood - usual) * len(own) / (len(own) + _HALF_TRUST), 0 if doubted else end)

    return {rating: stars(rating, own) for rating, own in moods.items()}


def _places(counts: Mapping[str, int]) -> dict[str, float]:
    """From 0 to 1, for ratings such as "4", "4.0 out of 5 stars" or "★★★★☆".

    A stray one, such as a slip or 99 for no answer, sets no scale and has no place.
    """
    numbers = {rating: own for rating in counts if (own := _numbers(rating))}
    most = {rating: max(own) for rating, own in numbers.items()}
    over_five = sum(counts[rating] for rating, own in most.items() if 5 < own <= 10)
    top = 10 if over_five > _STRAY * sum(counts.values()) else 5
    top = 100 if sum(10 < own <= 100 for own in most.values()) > 2 else top
    return {
        rating: (own[0] - 1) / (top - 1) for rating, own in numbers.items() if 0 <= own[0] <= top
    }


def _numbers(rating: str) -> list[float]:
    written = [float(each.replace(",", ".")) for each in _NUMBER.findall(rating)]
    return written or ([count] if (count := len(_FULL.findall(rating))) else [])


def _rises(places: Mapping[str, float], moods: Mapping[str, Sequence[float]]) -> bool:
    """Whether the upper half of the scale is the happier, as far as there are reviews to tell."""
    low, high = (
        [mood for rating, place in places.items() if (place > 0.5) == up for mood in moods[rating]]
        for up in (False, True)
    )
    return min(len(low), len(high)) < _HALF_TRUST or fmean(high) - fmean(low) > _APART
