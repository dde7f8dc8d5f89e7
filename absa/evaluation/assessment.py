"""Scores in detail: what `absa evaluate` reports."""

from collections import Counter
from typing import Any

import numpy as np
from torch import nn

from absa.data.datasets import Dataset
from absa.data.tasks import Task
from absa.errors import InputError
from absa.evaluation.baselines import BagOfWords, majority
from absa.evaluation.metrics import detection_scores, label_ids, scores
from absa.evaluation.scoring import observe
from absa.evaluation.significance import ratio_interval, share_interval


def assess(
    module: nn.Module, data: Dataset, task: Task, bag: BagOfWords | None, opinion_free: bool
) -> dict[str, Any]:
    """Pairs are scored on every sentence; detection on those without opinions if `opinion_free`."""
    schema = data.schema
    aspects = [(sentence, aspect) for sentence, own, _ in data.examples for aspect in own]
    found = {str(aspect.label) for _, aspect in aspects}
    if found.isdisjoint(schema.labels):
        raise InputError(
            f"the data's labels ({', '.join(sorted(found)[:10])}) are not the model's "
            f"({', '.join(schema.labels)})"
        )
    observed = observe(module, data)
    detects = observed.detection is not None
    detected: Any = observed.detection > 0 if detects else None
    rows = ~observed.pairs.free if detects and not opinion_free else slice(None)
    labels = sorted(found.union(schema.labels))
    (gold, predicted, _), count = label_ids(observed.gold, observed.predicted, labels)

    def part(chosen: np.ndarray) -> dict[str, Any]:
        nothing = {"accuracy": None, "macro_f1": None}
        own = scores(gold[chosen], predicted[chosen], count) if chosen.any() else nothing
        return {"aspects": int(chosen.sum()), **own}

    result = observed.scores(rows)
    pairs = Counter(zip(observed.gold, observed.predicted, strict=True))
    result["confusion"] = {true: {said: pairs[true, said] for said in labels} for true in labels}

    # An aspect that cannot be scored still competes for attention, so it counts here.
    alone = np.array([len(task.aspects(own)) == 1 for own, _ in aspects])
    result |= {"single_aspect": part(alone), "multi_aspect": part(~alone), "categories": {}}
    ids = np.array([schema.category_id(str(aspect.category)) for _, aspect in aspects])
    for i, name in enumerate(schema.categories):
        result["categories"][name] = own = part(ids == i)
        if detects:
            own["detection"] = detection_scores(observed.data.mentioned[rows, i], detected[rows, i])
            own["pairs"] = observed.pairs.of_category(detected, i)

    (owners,), _ = label_ids([sentence.text for sentence, _ in aspects])
    right, asked = np.bincount(owners, gold == predicted), np.bincount(owners)
    result["intervals"] = {"accuracy": ratio_interval(right, asked)}
    if detects:
        _add_pairs(result, observed.pairs.counts(detected), observed.pairs.free)
        result["unknown_pairs"] = int(observed.pairs.true[:, -1].sum())
    if observed.terms is not None:
        _add_pairs(result, observed.terms[:, 1], observed.terms[:, 0, 1] == 0)
    result["baselines"] = {
        "majority": majority(data, detects),
        "bag_of_words": bag and bag.scores(data),
    }
    return result


def _add_pairs(result: dict[str, Any], counts: np.ndarray, free: np.ndarray) -> None:
    """From each sentence's right, true and given pairs, and whether it has no opinion."""
    right, true, given = counts.T
    result["opinion_free"] = total = int(free.sum())
    invented = list(share_interval(int((given[free] > 0).sum()), total)) if total else None
    result["intervals"].update(pair_f1=ratio_interval(2 * right, true + given), invented=invented)
