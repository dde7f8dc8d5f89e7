"""What held-out answers say of a model's mistakes, in a few sums that hold no text.

A *chance* is the probability that a sentence has an opinion with a given category and label.
Logistic regression calibrates each label's held-out chances, and a review's chance is that of any
of its sentences. The audit keeps the means and covariances of truth and chance, by sentence and by
review, and `absa.report.shares` corrects shares with them.

Shapes: S sentences, C categories, L labels.
"""

import re
import zlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from absa.data.schema import Schema
from absa.data.tokens import words
from absa.readers.records import Sentence

BUCKETS = 256
_NUMBERED = re.compile(r"(.+): ?\d+")  # as SemEval names a review's sentences
_MOST_TRACES = 4096  # bytes, so that an audit fits a spreadsheet's cell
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
        return cls(len(y), *(each.mean(0).round(5) for each in (y, f, f * f, y * f)))


@dataclass(frozen=True)
class Audit:
    """How a model did on labelled sentences that were drawn at random, and held out."""

    categories: Sequence[str]
    labels: Sequence[str]
    calibration: np.ndarray  # [2, L] the slope and the intercept of each label's logit
    words: np.ndarray  # [BUCKETS] the sentences' `word_counts`
    tone: np.ndarray  # [2, L] the mean and the deviation of a sentence's chances, summed by label
    opinion_free: int  # sentences
    sentences: Moments
    reviews: Moments | None  # if the sentences make up whole reviews
    learnt: Sequence[int] = ()  # the bytes of `traces`
    languages: Sequence[str] = ()  # those that the model reads, or none if it may read any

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
        summed, whole = f[..., :-1].sum(1), None
        mean, deviation = summed.mean(0), summed.std(0)
        if reviews is not None:
            rows: dict[Hashable, list[int]] = {}
            for row, review in enumerate(reviews):
                rows.setdefault(review, []).append(row)
            whole = Moments.of(*(np.array([in_any(x[r]) for r in rows.values()]) for x in (y, f)))
            # A review's sentences agree, so their mean is less sure than their number suggests.
            squares = sum((summed[own] - mean).sum(0) ** 2 for own in rows.values())
            deviation = np.maximum(deviation, np.sqrt(squares / len(summed)))
        tone, free = np.stack([mean, deviation]).round(5), (~truth.any((1, 2))).sum()
        likeness = word_counts(texts), tone, int(free)
        return cls(list(categories), list(labels), calibration, *likeness, Moments.of(y, f), whole)

    def may_have_learnt(self, text: str) -> bool:
        """True of every training text, and of about an eighth of all others."""
        if not self.learnt:
            return False
        byte, bit = _trace(text, len(self.learnt))
        return bool(self.learnt[byte] & bit)

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(plain, value))
            return value.tolist() if isinstance(value, np.ndarray) else value

        return {each.name: plain(getattr(self, each.name)) for each in fields(self)}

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

        calibration, tone = (array(values[key], 2, len(labels)) for key in ("calibration", "tone"))
        likeness = array(values["words"], BUCKETS).astype(int), tone, int(values["opinion_free"])
        reviews = moments(*values["reviews"]) if values["reviews"] else None
        sentences, learnt = moments(*values["sentences"]), [*map(int, values.get("learnt", ()))]
        read = learnt, [*map(str, values.get("languages", ()))]
        return cls(categories, labels, calibration, *likeness, sentences, reviews, *read)


def audit_of(
    schema: Schema, sentences: Sequence[Sentence], chances: np.ndarray, whole: bool
) -> Audit | None:
    """From held-out `chances`. `whole` says that no review has lost sentences to another part."""
    truth = np.zeros(chances.shape, bool)
    for row, sentence in enumerate(sentences):
        for aspect in sentence.aspects:
            id = schema.category_id(aspect.category) if aspect.category else None
            if id is not None and aspect.label in schema.labels:
                truth[row, id, schema.labels.index(aspect.label)] = True
    drawn = [not each.chosen and all(a.label for a in each.aspects) for each in sentences]
    if not (sentences := list(compress(sentences, drawn))) or np.isnan(chances).any():
        return None
    texts, reviews = (each.text for each in sentences), review_keys(sentences) if whole else None
    return Audit.of(schema.categories, schema.labels, texts, chances[drawn], truth[drawn], reviews)


def calibrated(chances: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    return _sigmoid(calibration[0] * _logit(chances) + calibration[1])


def in_any(chances: np.ndarray) -> np.ndarray:
    """The chance that a review has an opinion, from those of its sentences along the first axis."""
    return 1 - (1 - chances).prod(0)


def word_counts(texts: Iterable[str]) -> np.ndarray:
    """How often the texts' words fall into each bucket. Thousands of words share one."""
    found = (word for text in texts for word in set(words(text)) if word[0].isalpha())
    buckets = [zlib.crc32(word.encode(errors="replace")) % BUCKETS for word in found]
    return np.bincount(np.array(buckets, int), minlength=BUCKETS)


def traces(texts: Sequence[str]) -> list[int]:
    """A bit for each text among eight times as many, which is too little to tell any text by."""
    found = [0] * min(len(texts), _MOST_TRACES)
    for byte, bit in (_trace(text, len(found)) for text in texts):
        found[byte] |= bit
    return found


def _trace(text: str, size: int) -> tuple[int, int]:
    letters = re.sub(r"[\W_]+", "", text.casefold())
    byte, bit = divmod(zlib.crc32(letters.encode(errors="replace")) % (8 * size), 8)
    return byte, 1 << bit


def review_keys(sentences: Sequence[Sentence]) -> list[str] | None:
    """Each sentence's review by its id, or None if the ids put no sentences together."""
    keys = [_NUMBERED.sub(r"\1", sentence.id or "") for sentence in sentences]
    return keys if all(keys) and len(set(keys)) < len(keys) else None


def _with_any(chances: np.ndarray) -> np.ndarray:
    return np.concatenate([chances, chances.sum(-1, keepdims=True).clip(max=1)], -1)


def _logit(chances: np.ndarray) -> np.ndarray:
    chances = np.clip(chances, _LEAST, 1 - _LEAST, dtype=float)
    return np.log(chances / (1 - chances))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _platt(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Logistic regression's slope and intercept. With few true cases they stay near 1 and 0."""
    inputs, prior = np.c_[logits, np.ones(len(logits))], np.array([1.0, 0.0])
    weights, firmness = prior, np.diag([4, 0.25])
    for _ in range(40):  # Newton's steps, kept short since the first may start far off
        chances = _sigmoid(inputs @ weights)
        gradient = (chances - truth) @ inputs + firmness @ (weights - prior)
        step = np.linalg.solve(inputs.T * chances * (1 - chances) @ inputs + firmness, gradient)
        weights = weights - step / max(1, np.abs(inputs @ step).max() / 2)
    return weights
