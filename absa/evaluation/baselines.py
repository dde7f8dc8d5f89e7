"""What a model has to beat: the commonest answer, and logistic regression on TF-IDF."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from absa.data.datasets import Dataset
from absa.data.examples import Example
from absa.data.schema import Schema
from absa.data.tokens import shared
from absa.evaluation.pairs import Pairs

BASELINES = {"majority": "the commonest answer", "bag_of_words": "a bag of words"}

_C = 10  # the best on dev of the variants that docs/small-data.md lists
_NEVER = -1e4  # the logit of what training never saw


class Guesses(NamedTuple):
    """A label for each aspect, and `[sentences, C]` which categories are found, if any are."""

    predicted: list[str]
    detected: np.ndarray | None

    def scores(self, data: Dataset) -> dict[str, Any]:
        gold = [aspect.label for example in data.examples for aspect in example.aspects]
        right = sum(true == said for true, said in zip(gold, self.predicted, strict=True))
        result: dict[str, Any] = {"accuracy": right / len(gold)}
        if self.detected is not None:
            result["pairs"] = Pairs.of(data, self.predicted).scores(self.detected)
        return result


def majority(data: Dataset, detects: bool) -> dict[str, Any]:
    """The scores of the data's own commonest label, and of its commonest pair in every sentence."""
    aspects = [aspect for example in data.examples for aspect in example.aspects]
    ((label, _),) = Counter(str(aspect.label) for aspect in aspects).most_common(1)
    result = Guesses([label] * len(aspects), None).scores(data)
    if detects:
        pairs = Counter((data.schema.category_id(str(a.category)), str(a.label)) for a in aspects)
        (((id, label), _),) = pairs.most_common(1)
        detected = np.zeros((len(data), len(data.schema.categories)), bool)
        detected[:, id] = True
        result["pairs"] = Pairs.of(data, [label] * len(aspects)).scores(detected)
    return result


@dataclass(frozen=True)
class BagOfWords:
    """Logistic regression on the TF-IDF of V words. Only fitting it needs scikit-learn."""

    words: list[str]
    idf: Tensor  # [V]
    polarity: Tensor  # [V + C + 1, L] from the words, the category and a constant
    detection: Tensor  # [V + 1, C], with no columns beside a model that detects nothing

    @classmethod
    def fit(cls, examples: Sequence[Example], schema: Schema, detects: bool) -> "BagOfWords":
        from scipy import sparse
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = shared((example.sentence.text, _words(example)) for example in examples) or [""]
        vectorizer = TfidfVectorizer(analyzer=_words, vocabulary=words, sublinear_tf=True)
        x = vectorizer.fit_transform(examples)
        aspects = [(row, a) for row, example in enumerate(examples) for a in example.aspects]
        asked = np.zeros((len(aspects), len(schema.categories)))
        for i, (_, aspect) in enumerate(aspects if schema.categories else ()):
            asked[i, schema.category_id(str(aspect.category))] = 1
        inputs = sparse.hstack([x[[row for row, _ in aspects]], sparse.csr_matrix(asked)])
        labels = np.array([schema.labels.index(str(aspect.label)) for _, aspect in aspects], int)

        detection = np.zeros((x.shape[1] + 1, len(schema.categories) * detects))
        names = [{str(a.category).casefold() for a in e.sentence.aspects} for e in examples]
        for id in range(detection.shape[1]):
            mentioned = np.array([schema.categories[id].casefold() in own for own in names], int)
            no, yes = _regress(x, mentioned, 2, class_weight="balanced", solver="liblinear").T
            detection[:, id] = yes - no
        weights = vectorizer.idf_, _regress(inputs, labels, len(schema.labels)), detection
        return cls(words, *(torch.from_numpy(each).float() for each in weights))

    def guess(self, examples: Sequence[Example], schema: Schema) -> Guesses:
        polarity, detection = self.polarity.numpy(), self.detection.numpy()
        predicted, detected = [], []
        for example, (ids, values) in zip(examples, self._rows(examples), strict=True):
            logits = values @ polarity[ids] + polarity[-1]
            for aspect in example.aspects:
                id = schema.category_id(str(aspect.category))
                own = logits if id is None else logits + polarity[len(self.words) + id]
                predicted.append(schema.labels[own.argmax()])
            detected.append(values @ detection[ids] + detection[-1] > 0)
        return Guesses(predicted, np.array(detected) if detection.shape[1] else None)

    def _rows(self, examples: Sequence[Example]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each example's word ids, and their TF-IDF."""
        ids, idf = {word: i for i, word in enumerate(self.words)}, self.idf.numpy()
        for example in examples:
            counts = Counter(ids[word] for word in _words(example) if word in ids)
            values = (1 + np.log(list(counts.values()))) * idf[list(counts)]
            yield list(counts), values / (np.linalg.norm(values) or 1)


def cross_validated(data: Dataset, folds: np.ndarray) -> Guesses:
    """For each sentence, the guesses of a detecting `BagOfWords` that did not learn its fold."""
    labels: list[list[str]] = [[] for _ in data.examples]
    detected = np.zeros((len(data), len(data.schema.categories)), bool)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold).tolist(), np.flatnonzero(folds != fold).tolist()
        model = BagOfWords.fit([data.examples[i] for i in rest], data.schema, detects=True)
        predicted, detected[held] = model.guess([data.examples[i] for i in held], data.schema)
        answers = iter(predicted)
        for i in held:
            labels[i] = [next(answers) for _ in data.examples[i].aspects]
    return Guesses([label for own in labels for label in own], detected)


def _words(example: Example) -> list[str]:
    return [token.word for token in example.tokens] or [""]


def _regress(x: Any, y: np.ndarray, classes: int, **options: Any) -> np.ndarray:
    """`[columns + 1, classes]` weights, with the intercepts last."""
    from sklearn.linear_model import LogisticRegression

    weights, present = np.zeros((x.shape[1] + 1, classes)), np.unique(y)
    weights[-1] = _NEVER
    weights[-1, present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its advice is for those who can change its settings
            model = LogisticRegression(C=_C, max_iter=300, random_state=0, **options).fit(x, y)
        # With two classes there is one row of weights, which is the second's.
        weights[:, present[-len(model.coef_) :]] = np.c_[model.coef_, model.intercept_].T
    return weights
