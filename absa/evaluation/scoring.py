"""Running a model over a dataset without training it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import BatchT, Dataset
from absa.data.tagging import SentenceDataset, TaggedTerms, decode
from absa.evaluation.metrics import constant_heads, detection_scores, label_ids, scores
from absa.evaluation.pairs import Pairs, term_counts, term_scores
from absa.models.blend import Mixed
from absa.models.output import Output
from absa.models.transformer import remembering
from absa_kernels import Orthogonal, Sparse, attention_penalty, ragged

_BATCH_TOKENS = 2048  # so that long texts take no more memory; no result depends on it


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters(), torch.empty(0)).device


@torch.no_grad()
def infer(
    module: nn.Module, data: Dataset[BatchT], explained: bool = True
) -> Iterator[tuple[BatchT, Output]]:
    """Batches in the data's order, each with the model's output in evaluation mode.

    A blend's attention is that of its network alone, unless it is `explained`.
    """
    was_training, device = module.training, device_of(module)
    module.eval()
    tokens = _BATCH_TOKENS * getattr(module, "batch_scale", 1)
    firsts = np.unique(data.starts // tokens, return_index=True)[1]
    try:
        for first, end in pairwise([*firsts, len(data)]):
            batch = data.batch(np.arange(first, end)).to(device)
            output = module(replace(batch, examples=data.examples[first:end]))
            yield batch, output.explained() if explained else output
    finally:
        module.train(was_training)


def tag(module: nn.Module, data: SentenceDataset) -> Tensor:
    """`[N, 3]` the logits of each token's tags, on the CPU."""
    outputs = (output.tags for _, output in infer(module, data))
    return torch.cat([tags.float().cpu() for tags in outputs if tags is not None])


@dataclass(frozen=True)
class Observed:
    """What a model made of labelled data, which has S sentences."""

    data: Any  # a `Dataset`, which is one of categories if there is `detection`
    predicted: list[str]  # a label for each aspect
    detection: Any = None  # [S, C] the logits of a model that finds categories
    terms: np.ndarray | None = None  # the `term_counts` of a model that finds terms
    attention: dict[str, list[float]] | None = None
    as_found: list[str] | None = None  # the labels, if a category that is found gets another

    @cached_property
    def gold(self) -> list[str]:
        return [str(aspect.label) for example in self.data.examples for aspect in example.aspects]

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.data, self.as_found or self.predicted)

    def scores(self, rows: Any = slice(None)) -> dict[str, Any]:
        """Those of metrics.json. Finding categories is scored on these `rows` alone."""
        (gold, predicted), count = label_ids(self.gold, self.predicted)
        result: dict[str, Any] = scores(gold, predicted, count)
        result["predicted"] = {k: self.predicted.count(k) for k in self.data.schema.labels}
        result["labels"] = self._labels()
        if self.detection is not None:
            mentioned, detected = self.data.mentioned[rows], self.detection[rows] > 0
            result["detection"] = detection_scores(mentioned, detected)
            result["pairs"] = self.pairs.scores(self.detection > 0)
            balanced = self.pairs.balanced_f1(1.0 * (self.detection > 0), np.zeros(1))
            result["balanced_f1"] = balanced.item()
            # One answer is no fault where every sentence does mention the same categories.
            if (detected == detected[:1]).all() and (detected != mentioned).any():
                result["constant"] = ["detection"]
        if heads := constant_heads(result):
            result["constant"] = heads
        if self.terms is not None:
            result |= term_scores(self.terms)
        if self.attention:
            result["attention"] = {k: fmean(v) if v else None for k, v in self.attention.items()}
        return result

    def _labels(self) -> dict[str, dict[str, Any]]:
        """Each label's recall on the true aspects, and the share of its pairs that are `found`."""
        gold, predicted, labels = np.array(self.gold), np.array(self.predicted), {}
        for label in sorted({*self.gold, *self.data.schema.labels}):
            own = detection_scores(gold == label, predicted == label)
            labels[label] = {"aspects": self.gold.count(label), **own}
        if self.detection is not None:
            recalls = self.pairs.recalls(self.detection > 0).tolist()
            found = dict(zip(self.data.schema.labels, recalls, strict=True))
            labels = {name: own | {"found": found.get(name, 0.0)} for name, own in labels.items()}
        return labels


@remembering()
def observe(module: nn.Module, data: Dataset) -> Observed:
    predicted, as_found, labels = list[str](), list[str](), data.schema.labels
    logits, detection, terms = [], None, None
    attention: dict[str, list[float]] = defaultdict(list)
    for batch, output in infer(module, data, explained=False):
        predicted += [labels[i] for i in output.logits.argmax(1).tolist()]
        if isinstance(output, Mixed):
            as_found += [labels[i] for i in output.as_found.argmax(1).tolist()]
        if output.detection is not None:
            logits.append(output.detection.float().cpu())
        if output.attention is not None and isinstance(batch, CategoryBatch):
            for name, values in _describe(output.attention, batch).items():
                attention[name] += values.tolist()
    if logits:
        detection = np.concatenate(logits)
        detection[[not example.speaks for example in data.examples]] = -np.inf  # as in prediction
    if isinstance(data, TaggedTerms) and getattr(module, "tagger", None) is not None:
        terms = term_counts(data, decode(data.sentences, tag(module, data.sentences)), predicted)
    return Observed(data, predicted, detection, terms, attention, as_found)


def evaluate(module: nn.Module, data: Dataset, select: str | None = None) -> dict[str, Any]:
    """Polarity scores on the gold aspects, and what the model has of detection and attention.

    To `select` an epoch, there is also that kind of F1 at the threshold that suits the data best.
    """
    result = (observed := observe(module, data)).scores()
    if select == "labels" and observed.detection is not None:
        cuts = np.append(observed.detection, -np.inf)
        best = observed.pairs.balanced_f1(observed.detection, cuts).max()
        result["pairs"]["best_f1"] = float(best)
    elif select == "pairs" and observed.detection is not None:
        result["pairs"]["best_f1"] = observed.pairs.best_f1(observed.detection)
    elif select in ("pairs", "labels") and observed.terms is not None:
        result["pairs"]["best_f1"] = result["pairs"]["f1"]
    return result


def _describe(attention: Tensor, batch: CategoryBatch) -> dict[str, Tensor]:
    """Both penalties for each sentence, and what each pair of aspects that Ro separates shares."""
    layout, real = batch.layout, batch.aspect_mask
    pairs = (real[:, :, None] & real[:, None] & ~batch.overlapping[:, None, None]).triu(1)
    sentence, first, second = pairs.nonzero().unbind(1)
    rows = ragged.pad(attention.T, **layout).transpose(1, 2)  # [B, K, L]
    one, other = rows[sentence, first], rows[sentence, second]
    return {
        "rs": attention_penalty(attention, Sparse(), query_mask=real, **layout),
        "ro": attention_penalty(
            attention, Orthogonal(batch.overlapping), query_mask=real, **layout
        ),
        "overlap": torch.minimum(one, other).sum(1),
        "product": (one * other).sum(1),
    }
