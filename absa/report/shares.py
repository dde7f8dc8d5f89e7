"""Shares of reviews that allow for a model's mistakes.

1. A category's own estimate is prediction-powered (Angelopoulos et al. 2023): the labelled reviews'
   share, plus a tuned weight times the amount by which the reported reviews' mean chance exceeds
   theirs.
2. A pooled estimate corrects the mean chance by one factor for all the categories of a side, since
   rare ones have too few labelled reviews for a correction of their own. The share lies between the
   two estimates.
3. The interval is Jeffreys's, which stays sound where no labelled review has the opinion. Labelled
   reviews are worth more by the variance that the model explains, which is pooled too. The number
   of reported reviews widens it, and its ends are whole numbers of them.
4. A model sees only a part of a shift in how much people praise or complain. What it may hide is
   the part that is seen, times the variance left unexplained over the variance explained.

The factors for shifts and groups were chosen on tuning reviews that were drawn to differ. Under a
shift, 88% to 96% of the intervals cover there. Of those of groups 96% to 98% do, but only 80% to
92% where one category alone changed in one group.

Every array is `[C, K]`, for the categories and the kinds of finding.
"""

from typing import NamedTuple

import numpy as np

from absa.evaluation.audit import Moments
from absa.report.likeness import Shift

_HALF_TRUST = 90  # labelled reviews, at which a category's own correction has half of the say
_BORROWED = 0.12  # the most that the other categories add to the worth of its labelled reviews
_MOST_EXPLAINED, _LEAST_SEEN = 0.9, 0.05
_HALF_CASES = (
    8  # labelled opinions, at which a category's own accuracy counts as much as its side's
)
_SIDE_SEEN = 0.1, 0.9  # the least and the most that shows of a change in a whole side
_MOVED, _AHEAD, _BEHIND = 0.2, 1.2, 0.15  # parts of what a shift may hide
_USUAL = 0.1  # how far groups differ unnoticed, in standard deviations among reviews


class Estimate(NamedTuple):
    value: np.ndarray
    worth: np.ndarray  # the labelled reviews that alone would tell as much
    explained: np.ndarray  # the part of the variance among reviews that the model accounts for
    seen: np.ndarray  # the part of a difference between groups that shows in their chances


def corrected(held: Moments, mean: np.ndarray, reviews: float, trust: float = 1.0) -> Estimate:
    """The `mean` chance, corrected by the `held`-out answers to so many `reviews`.

    The more `trust` there is in the model, the less each category is corrected by itself.
    """
    spread, shared = (held.ff - held.f**2).clip(0), held.yf - held.y * held.f
    weight = ((held.count * shared + 1) / (held.count * spread + 1)).clip(0, 1.5)
    own = (held.y + weight * (mean - held.f)).clip(0, 1)  # prediction-powered inference
    true, expected = (held.count * x.sum(0) + 0.5 for x in (held.y, held.f))
    pooled = 1 - (1 - mean) ** (true / expected)  # one correction for all the categories

    # A category has its own way the more it is labelled, or the more clearly it differs.
    middle = (own + pooled) / 2
    variance = np.maximum(middle * (1 - middle), held.y * (1 - held.y)) + 1e-3
    explained = ((2 * weight * shared - weight**2 * spread) / variance).clip(0, _MOST_EXPLAINED)
    cases = held.count * held.y  # to be right about three of them may be luck
    usual = _by_side(explained, variance) * cases.sum(0) / (cases.sum(0) + _HALF_CASES)
    explained = (cases * explained + _HALF_CASES * usual) / (cases + _HALF_CASES)
    noise = variance * (1 - explained) / reviews
    least = reviews / (reviews + trust * _HALF_TRUST)
    say = (1 - trust * noise / ((own - pooled) ** 2 + 1e-12)).clip(least)
    worth = reviews * (1 + ((1 - say) / 2).clip(max=_BORROWED)) / (1 - explained)
    value = pooled + say * (own - pooled)
    seen = np.minimum(explained, shared / variance * value / (mean + 1e-9)).clip(_LEAST_SEEN)
    return Estimate(value, worth, explained, seen)


def scaled(share: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """What a share becomes if its events grow as frequent as those of `new` are beside `old`."""
    above, below = (-np.log1p(-x.clip(1e-9, 1 - 1e-6)) for x in (new, old))
    return 1 - (1 - share) ** (above / below)


def interval(estimate: Estimate, reviews: int) -> np.ndarray:
    """`[2, C, K]` Jeffreys's 95% interval for the share among so many `reviews`."""
    from scipy.special import betaincinv

    value, size = estimate.value, 1 / (1 / estimate.worth + (1 - estimate.explained) / reviews)
    low, high = (
        betaincinv(size * value + 0.5, size * (1 - value) + 0.5, q) for q in (0.025, 0.975)
    )
    return np.stack([np.minimum(low, value) * (size * value >= 0.5), np.maximum(high, value)])


def in_group(whole: Estimate, value: np.ndarray, reviews: int) -> np.ndarray:
    """The `interval` of a group whose chances put its share at `value`.

    A model that explains a fifth of the variance may see only a fifth of a difference between
    groups, so the interval reaches as far as the whole of the part that is more than chance.
    """
    difference, variance = value - whole.value, whole.value * (1 - whole.value) + 1e-9
    noise, unseen = variance * whole.seen / reviews, 1 / whole.seen - 1
    signal = (difference**2 - 2 * noise).clip(0) + variance * (_USUAL * whole.seen) ** 2
    real = signal / (signal + noise)
    hidden, blur = real * difference * unseen, 1.96 * np.sqrt(real * noise) * unseen
    low, high = interval(whole._replace(value=value), reviews)
    below = np.maximum(value - low, np.hypot(value - low, blur) - hidden)
    above = np.maximum(high - value, np.hypot(high - value, blur) + hidden)
    return np.stack([value - below, value + above]).clip(0, 1)


def shifted(estimate: Estimate, ends: np.ndarray, shift: Shift) -> np.ndarray:
    """`[3, C, K]` the value and the `ends`, allowing for a `shift` since the labels.

    A model sees only a part of a shift. It confuses categories more than sides, so that part lies
    between the variance that it explains of each category and of the whole side.
    """
    value, variance = estimate.value, estimate.value * (1 - estimate.value)
    seen = np.sqrt(_by_side(estimate.explained, variance) * shift.sharpness).clip(*_SIDE_SEEN)
    hidden = shift.part * variance * (1 / seen - 1)
    moved = np.maximum(value + _MOVED * hidden, 0.3 * value)
    below, above = (
        np.hypot(end - value, hidden * np.where(way * hidden > 0, _AHEAD, _BEHIND))
        for way, end in zip((-1, 1), ends, strict=True)
    )
    return np.stack([moved, moved - below, moved + above]).clip(0, 1)


def rounded(counts: np.ndarray) -> np.ndarray:
    """A count of reviews and its interval's ends. The truth is a whole number, and so are those."""
    value, low, high = counts
    return np.stack([value, np.minimum(low.round(), value), np.maximum(high.round(), value)])


def _by_side(explained: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """`[K]` the part of all the categories' variance that is explained."""
    return (explained * variance).sum(0) / (variance.sum(0) + 1e-9)
