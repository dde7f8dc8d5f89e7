"""Scoring the whole job: finding a sentence's (aspect, label) pairs, or that it has none."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from absa.data.datasets import Dataset
from absa.data.tagging import TaggedTerms
from absa.evaluation.metrics import retrieval
from absa.readers.records import Span

_FEW = 10  # true pairs


class Pairs(NamedTuple):
    """What detecting each of C categories in each of S sentences would earn."""

    right: np.ndarray  # [S, C] whether the model's label for the category is a true one
    counted: np.ndarray  # [S, C] false where the category has only a dropped label, as conflict is
    true: np.ndarray  # [S, C + 1] the number of true pairs, with unknown categories' last
    free: np.ndarray  # [S] whether the sentence has no opinion
    given: np.ndarray  # [S, C] the id of the model's label, where that is right
    totals: np.ndarray  # [L] the number of true pairs with each label

    @classmethod
    def of(cls, data: Dataset, predicted: Iterable[str]) -> "Pairs":
        """`predicted` has a label for each of the data's aspects."""
        schema, answers = data.schema, iter(predicted)
        shape = len(data), len(schema.categories)
        right, counted = np.zeros(shape, bool), np.ones(shape, bool)
        true = np.zeros((shape[0], shape[1] + 1), np.int64)
        given, totals = np.zeros(shape, np.int64), Counter[str | None]()
        dropped = {None, "conflict"} | ({"neutral"} - set(schema.labels))
        for row, (sentence, aspects, _) in enumerate(data.examples):
            unknown = set()
            for aspect in sentence.aspects:
                if aspect.category and (id := schema.category_id(aspect.category)) is not None:
                    counted[row, id] = False
                elif aspect.category and aspect.label not in dropped:
                    unknown.add((aspect.category.casefold(), aspect.label))
            true[row, -1] = len(unknown)
            own = [(schema.category_id(str(a.category)), a.label) for a in aspects]
            for id, label in own:
                if next(answers) == label:
                    right[row, id], given[row, id] = True, schema.labels.index(label)
            for id, label in set(own):
                counted[row, id] = True
                true[row, id] += 1
                totals[label] += 1
        free = np.array([not example.sentence.aspects for example in data.examples])
        return cls(right, counted, true, free, given, np.array([totals[x] for x in schema.labels]))

    def counts(self, detected: np.ndarray) -> np.ndarray:
        """`[S, 3]` each sentence's right, true and given pairs."""
        parts = self.right & detected, self.true, self.counted & detected
        return np.stack([part.sum(1) for part in parts], 1)

    def scores(self, detected: np.ndarray) -> dict[str, Any]:
        return pair_scores(self.counts(detected), self.free)

    def of_category(self, detected: np.ndarray, id: int) -> dict[str, Any]:
        parts = self.right & detected, self.true, self.counted & detected
        right, true, given = (int(part[:, id].sum()) for part in parts)
        return {"true": true, "given": given} | retrieval(right, true, given)

    def best_f1(self, logits: np.ndarray) -> float:
        """The F1 at whichever threshold suits these sentences best."""
        hits = self.right[self.counted][np.argsort(-logits[self.counted], kind="stable")].cumsum()
        return float((2 * hits / (np.arange(1, len(hits) + 1) + self.true.sum())).max(initial=0))

    def recalls(self, detected: np.ndarray) -> np.ndarray:
        """`[L]` the share of each label's true pairs that are found."""
        hits = np.bincount(self.given[self.right & detected], minlength=len(self.totals))
        return hits / self.totals.clip(1)

    def balanced_f1(self, logits: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """At each of the `cuts`, F1 with a recall in which every label counts alike.

        A label with only a few true pairs counts for less, or their noise would decide.
        """
        say = self.totals / (self.totals + _FEW)
        worth = (say / max(say.sum(), 1e-9) / self.totals.clip(1))[self.given]
        order = np.argsort(-logits[self.counted], kind="stable")
        taken = np.searchsorted(-logits[self.counted][order], -cuts)
        hits, recall = (
            np.r_[0, x[self.counted][order].cumsum()][taken]
            for x in (self.right, self.right * worth)
        )
        precision = hits / taken.clip(1)
        return 2 * precision * recall / (precision + recall).clip(1e-9)


def term_counts(
    data: TaggedTerms, found: Sequence[Sequence[Span]], predicted: Sequence[str]
) -> np.ndarray:
    """`[S, 2, 3]` each sentence's right, true and given spans, and the same of labelled spans.

    `predicted` has a label for each row. A term without a usable label, such as conflict, counts
    as a span, and neither for nor against the labelled spans.
    """
    true: list[set[tuple[Span, Any]]] = [set() for _ in found]
    said: list[dict[Span, str]] = [{} for _ in found]
    for (row, span), example, label in zip(data.spans(), data.examples, predicted, strict=True):
        true[row].add((span, example.aspects[0].label))
        said[row][span] = label
    counts = []
    for gold, own, pairs, labels in zip(data.sentences.spans, found, true, said, strict=True):
        right = sum((span, labels.get(span)) in pairs for span in own)
        given = sum(span in labels or span not in gold for span in own)
        spans = len(gold.intersection(own)), len(gold), len(own)
        counts.append([spans, (right, len(pairs), given)])
    return np.array(counts)


def term_scores(counts: np.ndarray) -> dict[str, Any]:
    """Finding exact spans as `detection`, and spans with their labels as `pairs`."""
    pairs = pair_scores(counts[:, 1], free=counts[:, 0, 1] == 0)
    return {"detection": retrieval(*counts[:, 0].sum(0).tolist()), "pairs": pairs}


def pair_scores(counts: np.ndarray, free: np.ndarray) -> dict[str, Any]:
    """Precision, recall and F1 from `[S, 3]`, and the share of `free` sentences that get a pair."""
    invented = float((counts[free, 2] > 0).mean()) if free.any() else None
    return retrieval(*counts.sum(0).tolist()) | {"invented": invented}
