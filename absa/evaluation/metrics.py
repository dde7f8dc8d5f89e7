"""Scores from counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def label_ids(*columns: Sequence[str]) -> tuple[list[np.ndarray], int]:
    """Each column of labels as ids that they all share, and the number of labels."""
    ids = {label: i for i, label in enumerate(sorted(set().union(*columns)))}
    return [np.array([ids[label] for label in column]) for column in columns], len(ids)


def scores(
    gold: np.ndarray, predicted: np.ndarray, labels: int, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Accuracy, and F1 averaged over the labels that are either true or predicted somewhere."""
    confusion = np.bincount(gold * labels + predicted, weights, labels**2).reshape(labels, labels)
    hits, occurrences = confusion.diagonal(), confusion.sum(0) + confusion.sum(1)
    return {
        "accuracy": float(hits.sum() / confusion.sum()),
        "macro_f1": float((2 * hits[occurrences > 0] / occurrences[occurrences > 0]).mean()),
    }


def detection_scores(mentioned: np.ndarray, detected: np.ndarray) -> dict[str, float]:
    """How well one boolean array finds what is true in another, micro-averaged."""
    return retrieval(int((mentioned & detected).sum()), int(mentioned.sum()), int(detected.sum()))


def constant_heads(scores: Mapping[str, Any]) -> list[str]:
    """Those of "polarity" and "detection" that gave one and the same answer to all the data."""
    constant = {
        "polarity": sum(map(bool, scores.get("predicted", {}).values())) == 1,
        "detection": "detection" in scores.get("constant", ()),
    }
    return [head for head in constant if constant[head]]


def constant_note(scores: Mapping[str, Any]) -> str:
    """The words that end a line of these scores if a head is constant, and otherwise nothing."""
    return "".join(f"; {head} is constant" for head in constant_heads(scores))


def retrieval(hits: int, true: int, found: int) -> dict[str, float]:
    return {
        "precision": hits / max(found, 1),
        "recall": hits / max(true, 1),
        "f1": 2 * hits / max(true + found, 1),
    }
