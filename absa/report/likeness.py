"""Whether the reviews are like the labelled ones, so that an audit says something of them."""

from typing import NamedTuple

import numpy as np

from absa.evaluation.audit import Audit
from absa.report.tally import SIDES, Tally

FEWEST, _FEWEST_LABELLED = 20, 8  # reviews
_LONGER = 2.5
_CHANCE = 1.25  # standard errors


def doubt(tally: Tally, audit: Audit) -> str | None:
    if tally.all.written < FEWEST:
        return "These reviews are too few to tell whether they are like the labelled ones."
    held = audit.reviews.count if audit.reviews else 0
    if max(held, audit.sentences.count * tally.all.written / tally.sentences) < _FEWEST_LABELLED:
        return "Too few labelled reviews were held out to measure the model's mistakes."
    for side, met in zip(SIDES, audit.sentences.y[:, :-1].sum(0) @ tally.kinds, strict=False):
        if not met:
            return f"The held-out labels have no {side}, so nothing measures that side."
    how = _difference(tally, audit)
    return how and f"These reviews are unlike the labelled ones: {how}. Label some of them."


class Shift(NamedTuple):
    """How the reviews' chances differ from the labelled reviews'. Each field is `[KINDS]`."""

    part: np.ndarray  # of their chances. It is 0 within `_CHANCE`, and shrinks towards that
    errors: np.ndarray  # its size in standard errors
    sharpness: np.ndarray  # the variance of a sentence's chances over that of its opinions' count

    @classmethod
    def of(cls, tally: Tally, audit: Audit) -> "Shift":
        own, mean, error = _tones(tally, audit)
        errors = abs(own - mean) / (error + 1e-9)
        part = (1 - (errors / _CHANCE).clip(1) ** -4) * (own - mean) / (own + 1e-9)
        return cls(part, errors, (audit.tone[1] @ tally.kinds) ** 2 / (mean + 1e-9))


def _tones(tally: Tally, audit: Audit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[KINDS]` a sentence's mean chances, the labelled ones', and their difference's error."""
    means, deviations = audit.tone @ tally.kinds
    errors = deviations * np.sqrt(1 / audit.sentences.count + 1 / tally.sentences)
    return tally.tone / tally.sentences, means, errors


def _difference(tally: Tally, audit: Audit) -> str | None:
    """How they differ, in words, if it is by more than chance and by enough to matter."""
    if _other_words(tally.words, audit.words):
        return "they use other words"
    length, usual = tally.words.sum() / tally.worded, audit.words.sum() / audit.sentences.count
    if not usual / _LONGER <= length <= usual * _LONGER:
        return f"their texts are far {'longer' if length > usual else 'shorter'}"
    for side, own, mean, error in zip(SIDES, *_tones(tally, audit), strict=False):
        if abs(own - mean) > 4 * error + 0.1 * mean + 0.005:
            more = "more" if own > mean else "less"
            return f"the model finds far {more} in them that counts as {side}"
    return None


def _other_words(one: np.ndarray, other: np.ndarray) -> bool:
    """Pearson's test, with a wide margin since a review repeats its own words."""
    if not (one.any() and other.any()):
        return one.any() != other.any()
    used = one + other > 0
    usual, freedom = (one + other)[used] / (one + other).sum(), max(used.sum() - 1, 1)
    distance = ((one / one.sum() - other / other.sum())[used] ** 2 / usual).sum()
    chance = freedom * (1 / one.sum() + 1 / other.sum())
    return distance - chance > max(8 * np.sqrt(2 / freedom) * chance, 0.06)
