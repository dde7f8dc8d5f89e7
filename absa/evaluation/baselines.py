"""What a model has to beat: the commonest answer, and logistic regression on TF-IDF."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import mode
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa.data.datasets import Dataset, mentions
from absa.data.examples import Example
from absa.data.features import tf_idf, vocabulary
from absa.data.schema import Schema
from absa.data.tokens import words_of
from absa.evaluation.scoring import Observed

BASELINES = {"majority": "the commonest answer", "bag_of_words": "a bag of words"}

_C = 3  # on dev it beats 1 and 10, word pairs, and a regression for each category and label
_NEVER = -1e4  # the logit of what training never saw


def majority(data: Dataset, detects: bool) -> dict[str, Any]:
    """The scores of the data's own commonest label, and of its commonest pair in every sentence."""
    aspects = [aspect for example in data.examples for aspect in example.aspects]
    result = _scores(data, [mode(str(aspect.label) for aspect in aspects)] * len(aspects))
    if detects:
        id, label = mode((data.schema.category_id(str(a.category)), str(a.label)) for a in aspects)
        detected = np.tile(np.arange(len(data.schema.categories)) == id, (len(data), 1))
        result = _scores(data, [label] * len(aspects), detected) | result
    return result


@dataclass(frozen=True)
class BagOfWords:
    """Logistic regression on the TF-IDF of V words."""

    words: list[str]
    idf: Tensor  # [V]
    polarity: Tensor  # [V + C + 1, L] from the words, the category and a constant
    detection: Tensor  # [V + 1, C], with no columns beside a model that detects nothing

    @classmethod
    def fit(cls, examples: Sequence[Example], schema: Schema, detects: bool) -> "BagOfWords":
        vectorizer = tf_idf(_words, words := vocabulary(_words, examples))
        x = vectorizer.fit_transform(examples)
        labels = [aspect.label for example in examples for aspect in example.aspects]
        polarity = _regress(_asking(x, examples, schema), labels, schema.labels)
        detection = np.zeros((len(words) + 1, len(schema.categories) * detects))
        for id, mentioned in enumerate(mentions(examples, schema).T if detects else ()):
            options = {"class_weight": "balanced", "solver": "liblinear"}
            detection[:, id] = _regress(x, mentioned, (False, True), **options) @ [-1, 1]
        weights = vectorizer.idf_, polarity, detection
        return cls(words, *(torch.from_numpy(each).float() for each in weights))

    def guess(self, examples: Sequence[Example], schema: Schema) -> tuple[list[str], Any]:
        """A label for each aspect, and `[sentences, C]` the categories found, or else None."""
        vectorizer = tf_idf(_words, self.words)
        vectorizer.idf_ = self.idf.numpy()
        x = vectorizer.transform(examples)
        polarity, detection = self.polarity.numpy(), self.detection.numpy()
        best = (_asking(x, examples, schema) @ polarity[:-1] + polarity[-1]).argmax(1)
        detected = x @ detection[:-1] + detection[-1] > 0
        return [schema.labels[i] for i in best], detected if detected.size else None

    def scores(self, data: Dataset) -> dict[str, Any]:
        return _scores(data, *self.guess(data.examples, data.schema))


def cross_validated(data: Dataset, folds: np.ndarray) -> dict[str, Any]:
    """The scores of a detecting `BagOfWords` that has not learnt the fold that it answers."""
    owners = folds.repeat([len(example.aspects) for example in data.examples])
    predicted = np.empty(len(owners), object)
    detected = np.zeros((len(data), len(data.schema.categories)), bool)
    for fold in np.unique(folds):
        held, rest = (list(compress(data.examples, x)) for x in (folds == fold, folds != fold))
        guesses = BagOfWords.fit(rest, data.schema, detects=True).guess(held, data.schema)
        predicted[owners == fold], detected[folds == fold] = guesses
    return _scores(data, predicted.tolist(), detected)


def _scores(data: Dataset, predicted: list[str], detected: Any = None) -> dict[str, Any]:
    every = Observed(data, predicted, detected).scores()
    return {name: every[name] for name in ("accuracy", "pairs", "balanced_f1") if name in every}


def _words(example: Example) -> list[str]:
    return words_of(example.tokens) or [""]


def _asking(x: Any, examples: Sequence[Example], schema: Schema) -> Any:
    """A row for each aspect: its example's row of `x`, then a one in its category's column."""
    from scipy import sparse

    rows = [row for row, example in enumerate(examples) for _ in example.aspects]
    ids = [schema.category_id(str(a.category)) for example in examples for a in example.aspects]
    return sparse.hstack([x[rows], np.array(ids)[:, None] == np.arange(len(schema.categories))])


def _regress(x: Any, y: Any, classes: Sequence[Any], **options: Any) -> np.ndarray:
    """`[columns + 1, classes]` weights, with the intercepts last."""
    from sklearn.linear_model import LogisticRegression

    ids = [classes.index(each) for each in y]
    weights, present = np.zeros((x.shape[1] + 1, len(classes))), sorted(set(ids))
    weights[-1] = _NEVER
    weights[-1, present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its advice is for those who can change its settings
            model = LogisticRegression(C=_C, max_iter=300, random_state=0, **options).fit(x, ids)
        # With two classes there is one row of weights, which is the second's.
        weights[:, present[-len(model.coef_) :]] = np.c_[model.coef_, model.intercept_].T
    return weights
