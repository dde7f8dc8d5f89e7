"""Running a model over a dataset without training it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import BatchT, Dataset
from absa.data.tagging import SentenceDataset, TaggedTerms
from absa.evaluation.finding import decode, term_counts, term_scores
from absa.evaluation.metrics import constant_heads, detection_scores, label_ids, scores
from absa.evaluation.pairs import Pairs
from absa.models.blend import Blended, blend_of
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

    If the module has a blend, the output is that of both, with attention only if `explained`.
    """
    was_training, device, blend = module.training, device_of(module), blend_of(module)
    module.eval()
    tokens = _BATCH_TOKENS * getattr(module, "_batch_scale", 1)
    firsts = np.unique(data.starts // tokens, return_index=True)[1]
    try:
        for first, end in pairwise([*firsts, len(data)]):
            batch = data.batch(np.arange(first, end)).to(device)
            if blend and isinstance(batch, CategoryBatch):
                yield batch, blend.answer(module, batch, data.examples[first:end], explained)
            else:
                yield batch, module(batch)
    finally:
        module.train(was_training)


def tag(module: nn.Module, data: SentenceDataset) -> Tensor:
    """`[N, 3]` the logits of each token's tags, on the CPU."""
    outputs = (output.tags for _, output in infer(module, data))
    return torch.cat([tags.float().cpu() for tags in outputs if tags is not None])


class Observed(NamedTuple):
    """What a model made of labelled data."""

    gold: list[str]
    predicted: list[str]
    detection: tuple[np.ndarray, np.ndarray] | None  # mentioned and detected, each [sentences, C]
    attention: dict[str, list[float]]
    pairs: Pairs | None
    logits: np.ndarray | None  # of detection
    terms: np.ndarray | None = None  # the `term_counts` of a model that finds terms


@remembering()
def observe(module: nn.Module, data: Dataset) -> Observed:
    observed = _observe(module, data)
    if not isinstance(data, TaggedTerms) or getattr(module, "tagger", None) is None:
        return observed
    found = decode(data.sentences, tag(module, data.sentences))
    return observed._replace(terms=term_counts(data, found, observed.predicted))


def _observe(module: nn.Module, data: Dataset) -> Observed:
    predicted: list[str] = []
    mentioned, logits = [], []
    attention: dict[str, list[float]] = defaultdict(list)
    for batch, output in infer(module, data, explained=False):
        predicted += [data.schema.labels[i] for i in output.logits.argmax(1).tolist()]
        if output.detection is not None:
            mentioned.append(batch.mentioned.cpu())
            logits.append(output.detection.float().cpu())
        own = output.network_attention if isinstance(output, Blended) else output.attention
        if own is not None and isinstance(batch, CategoryBatch):
            for name, values in _describe(own, batch).items():
                attention[name] += values.tolist()
    gold = [str(aspect.label) for example in data.examples for aspect in example.aspects]
    if not logits:
        return Observed(gold, predicted, None, attention, None, None)
    found = np.concatenate(logits)
    found[[not example.tokens for example in data.examples]] = -np.inf  # as in prediction
    detection = np.concatenate(mentioned), found > 0
    return Observed(gold, predicted, detection, attention, Pairs.of(data, predicted), found)


def evaluate(module: nn.Module, data: Dataset, choosing: bool = False) -> dict[str, Any]:
    """Polarity scores on the gold aspects, and what the model has of detection and attention.

    For `choosing` an epoch, there is also the pair F1 at the threshold that suits the data best.
    """
    result = summarise(observed := observe(module, data), data.schema.labels)
    if choosing and observed.pairs and observed.logits is not None:
        result["pairs"]["best_f1"] = observed.pairs.best_f1(observed.logits)
    elif choosing and observed.terms is not None:
        result["pairs"]["best_f1"] = result["pairs"]["f1"]
    return result


def summarise(observed: Observed, labels: Sequence[str]) -> dict[str, Any]:
    gold, predicted, detection, attention, pairs, _, terms = observed
    (gold_ids, predicted_ids), count = label_ids(gold, predicted)
    result: dict[str, Any] = scores(gold_ids, predicted_ids, count)
    result["predicted"] = {label: predicted.count(label) for label in labels}
    if detection:
        result["detection"] = detection_scores(*detection)
        mentioned, detected = detection
        # One answer is no fault where every sentence does mention the same categories.
        if (detected == detected[:1]).all() and (detected != mentioned).any():
            result["constant"] = ["detection"]
    if heads := constant_heads(result):
        result["constant"] = heads
    if detection and pairs:
        result["pairs"] = pairs.scores(detection[1])
    if terms is not None:
        result |= term_scores(terms)
    if attention:
        result["attention"] = {k: float(np.mean(v)) if v else None for k, v in attention.items()}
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
