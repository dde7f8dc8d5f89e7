"""Scores in detail: what `absa evaluate` reports."""

from collections import Counter
from typing import Any

import numpy as np
from torch import nn

from absa.data.datasets import Dataset
from absa.data.tasks import Task
from absa.errors import InputError
from absa.evaluation.metrics import detection_scores, label_ids, scores
from absa.evaluation.scoring import observe, summarise


def assess(module: nn.Module, data: Dataset, task: Task) -> dict[str, Any]:
    schema = data.schema
    aspects = [
        (example.sentence, aspect) for example in data.examples for aspect in example.aspects
    ]
    found = {str(aspect.label) for _, aspect in aspects}
    if found.isdisjoint(schema.labels):
        raise InputError(
            f"the data's labels ({', '.join(sorted(found)[:10])}) are not the model's "
            f"({', '.join(schema.labels)})"
        )
    observed = observe(module, data)
    labels = sorted(found.union(schema.labels))
    (gold, predicted, _), count = label_ids(observed.gold, observed.predicted, labels)

    def part(chosen: np.ndarray) -> dict[str, Any]:
        nothing = {"accuracy": None, "macro_f1": None}
        own = scores(gold[chosen], predicted[chosen], count) if chosen.any() else nothing
        return {"aspects": int(chosen.sum()), **own}

    result = summarise(observed, schema.labels)
    result["labels"] = {
        label: {"aspects": int((gold == i).sum()), **detection_scores(gold == i, predicted == i)}
        for i, label in enumerate(labels)
    }
    pairs = Counter(zip(observed.gold, observed.predicted, strict=True))
    result["confusion"] = {true: {said: pairs[true, said] for said in labels} for true in labels}

    # An aspect that cannot be scored still competes for attention, so it counts here.
    alone = np.array([len(task.aspects(own)) == 1 for own, _ in aspects])
    result |= {"single_aspect": part(alone), "multi_aspect": part(~alone), "categories": {}}
    ids = np.array([schema.category_id(str(aspect.category)) for _, aspect in aspects])
    for i, name in enumerate(schema.categories):
        result["categories"][name] = part(ids == i)
        if observed.detection:
            columns = (matrix[:, i] for matrix in observed.detection)
            result["categories"][name]["detection"] = detection_scores(*columns)
    return result
