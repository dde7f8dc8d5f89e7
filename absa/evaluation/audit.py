"""What held-out answers say of a model's mistakes, in a few sums that hold no text.

Shapes: S sentences, C categories, L labels. A *chance* is the probability that a sentence has an
opinion with a given category and label. docs/shares.md explains the method.
"""

import re
import zlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from absa.data.tokens import LazyTokens, words_of
from absa.readers.records import Sentence

BUCKETS = 256
_NUMBERED = re.compile(r"(.+): ?\d+")  # as SemEval names a review's sentences
_LEAST = 1e-4  # of a chance


class Moments(NamedTuple):
    """Means over `count` sentences or reviews of the truth y and the calibrated chance f.

    Each is `[C, L + 1]`, with any label last.
    """

    count: int  # type: ignore[assignment]
    y: np.ndarray
    f: np.ndarray
    ff: np.ndarray
    yf: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, f: np.ndarray) -> "Moments":
        return cls(len(y), *(each.mean(0).round(6) for each in (y, f, f * f, y * f)))


@dataclass(frozen=True)
class Audit:
    """How a model did on labelled sentences that were drawn at random, and held out."""

    categories: Sequence[str]
    labels: Sequence[str]
    calibration: np.ndarray  # [2, L] the slope and the intercept of each label's logit
    words: np.ndarray  # [BUCKETS] the sentences' `word_counts`
    sentences: Moments
    reviews: Moments | None  # if the sentences make up whole reviews

    @classmethod
    def of(
        cls,
        categories: Sequence[str],
        labels: Sequence[str],
        texts: Iterable[str],
        chances: np.ndarray,
        truth: np.ndarray,
        reviews: Sequence[Hashable] | None = None,
    ) -> "Audit":
        """`chances` and `truth` are `[S, C, L]`, and `reviews` names each sentence's review."""
        pairs = zip(_logit(chances).T, truth.T, strict=True)
        calibration = np.array([_platt(x.ravel(), y.ravel()) for x, y in pairs]).T.round(4)
        y, f = _with_any(truth.astype(float)), _with_any(calibrated(chances, calibration))
        whole = None
        if reviews is not None:
            rows: dict[Hashable, list[int]] = {}
            for row, review in enumerate(reviews):
                rows.setdefault(review, []).append(row)
            whole = Moments.of(*(np.array([in_any(x[r]) for r in rows.values()]) for x in (y, f)))
        return cls(categories, labels, calibration, word_counts(texts), Moments.of(y, f), whole)

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(plain, value))
            return value.tolist() if isinstance(value, np.ndarray) else value

        return {name: plain(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Audit":
        """Raises one of `BAD_JSON` unless they are what `to_json` gives."""
        categories, labels = ([*map(str, values[name])] for name in ("categories", "labels"))

        def array(numbers: Any, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(numbers, float).reshape(shape)

        def moments(count: int, *means: Any) -> Moments:
            each = array(means, 4, len(categories), len(labels) + 1)
            if count < 1 or each.min() < 0 or each.max() > 1:
                raise ValueError("its means are not those of probabilities")
            return Moments(int(count), *each)

        arrays = array(values["calibration"], 2, len(labels)), array(values["words"], BUCKETS)
        reviews = moments(*values["reviews"]) if values["reviews"] else None
        return cls(categories, labels, *arrays, moments(*values["sentences"]), reviews)


def calibrated(chances: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-(calibration[0] * _logit(chances) + calibration[1])))


def in_any(chances: np.ndarray) -> np.ndarray:
    """The chance that a review has an opinion, from those of its sentences along the first axis."""
    return 1 - (1 - chances).prod(0)


def word_counts(texts: Iterable[str]) -> np.ndarray:
    """How often the texts' words fall into each bucket. Thousands of words share one."""
    words = (word for text in texts for word in set(words_of(LazyTokens(text))) if word.isalpha())
    buckets = [zlib.crc32(word.encode()) % BUCKETS for word in words]
    return np.bincount(np.array(buckets, int), minlength=BUCKETS)


def review_keys(sentences: Sequence[Sentence]) -> list[str] | None:
    """Each sentence's review by its id, or None if the ids put no sentences together."""
    keys = [_NUMBERED.sub(r"\1", sentence.id or "") for sentence in sentences]
    return keys if all(keys) and len(set(keys)) < len(keys) else None


def _with_any(chances: np.ndarray) -> np.ndarray:
    return np.concatenate([chances, chances.sum(-1, keepdims=True).clip(max=1)], -1)


def _logit(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, _LEAST, 1 - _LEAST, dtype=float)
    return np.log(chances / (1 - chances))


def _platt(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Logistic regression's slope and intercept. With few true cases they stay near 1 and 0."""
    from scipy.optimize import minimize
    from scipy.special import expit

    inputs, prior, firmness = np.c_[logits, np.ones(len(logits))], np.array([1, 0]), [4, 0.25]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, pull = inputs @ weights, firmness * (weights - prior)
        value = (np.logaddexp(0, scores) - truth * scores).sum() + pull @ (weights - prior) / 2
        return value, (expit(scores) - truth) @ inputs + pull

    return minimize(loss, prior, jac=True, bounds=[(0.05, 5), (-20, 20)]).x
