"""Finding terms with a model's tags, and scoring what was found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa.data.tagging import BEGINS, CONTINUES, OUTSIDE, SentenceDataset, TaggedTerms, spans_of
from absa.evaluation.metrics import retrieval
from absa.readers.records import Span


def decode(data: SentenceDataset, logits: Tensor, cut: float = 0.0) -> list[list[Span]]:
    """Each sentence's terms, from `[N, 3]` logits. A term's tokens have log-odds over `cut`."""
    inside = logits[:, BEGINS:].logsumexp(1) - logits[:, OUTSIDE] > cut
    kinds = torch.where(logits[:, BEGINS] > logits[:, CONTINUES], BEGINS, CONTINUES)
    rows = np.split(kinds.where(inside, OUTSIDE).numpy(), data.starts[1:])
    return [spans_of(e.tokens, tags.tolist()) for e, tags in zip(data.examples, rows, strict=True)]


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
    spans, pairs = counts.sum(0).tolist()
    given = counts[counts[:, 0, 1] == 0, 0, 2]  # to each sentence without a term
    invented = float((given > 0).mean()) if len(given) else None
    return {"detection": retrieval(*spans), "pairs": retrieval(*pairs) | {"invented": invented}}
