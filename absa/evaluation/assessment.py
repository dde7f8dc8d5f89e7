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
from absa.evaluation.pairs import Pairs
from absa.evaluation.scoring import observe, summarise
from absa.evaluation.significance import ratio_interval, share_interval


def assess(
    module: nn.Module, data: Dataset, task: Task, bag: BagOfWords | None, opinion_free: bool
) -> dict[str, Any]:
    """Pairs are scored on every sentence; detection on those without opinions if `opinion_free`."""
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
    whole = observed.detection
    if whole and observed.pairs and not opinion_free:
        kept = ~observed.pairs.free
        observed = observed._replace(detection=(whole[0][kept], whole[1][kept]))
    labels = sorted(found.union(schema.labels))
    (gold, predicted, _), count = label_ids(observed.gold, observed.predicted, labels)

    def part(chosen: np.ndarray) -> dict[str, Any]:
        nothing = {"accuracy": None, "macro_f1": None}
        own = scores(gold[chosen], predicted[chosen], count) if chosen.any() else nothing
        return {"aspects": int(chosen.sum()), **own}

    result = summarise(observed._replace(pairs=None), schema.labels)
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

    sizes = np.array([len(example.aspects) for example in data.examples])
    (texts,), _ = label_ids([example.sentence.text for example in data.examples])
    owners = np.repeat(texts, sizes)
    right, asked = np.bincount(owners, gold == predicted), np.bincount(owners)
    result["intervals"] = {"accuracy": ratio_interval(right[asked > 0], asked[asked > 0])}
    if whole and observed.pairs:
        _add_pairs(result, observed.pairs, whole[1])
    if observed.terms is not None:
        _add_terms(result, observed.terms)
    result["baselines"] = {
        "majority": majority(data, detects=bool(whole)),
        "bag_of_words": bag and bag.guess(data.examples, schema).scores(data),
    }
    return result


def _add_terms(result: dict[str, Any], counts: np.ndarray) -> None:
    spans, (right, true, given) = counts[:, 0], counts[:, 1].T
    free, invented = int((spans[:, 1] == 0).sum()), int(spans[spans[:, 1] == 0, 2].clip(0, 1).sum())
    result["opinion_free"] = free
    result["intervals"]["pair_f1"] = ratio_interval(2 * right, true + given)
    result["intervals"]["invented"] = list(share_interval(invented, free)) if free else None


def _add_pairs(result: dict[str, Any], pairs: Pairs, detected: np.ndarray) -> None:
    right, true, given = pairs.counts(detected).T
    free, invented = int(pairs.free.sum()), int(detected[pairs.free].any(1).sum())
    result |= {"pairs": pairs.scores(detected), "opinion_free": free}
    result["unknown_pairs"] = int(pairs.true[:, -1].sum())
    result["intervals"]["pair_f1"] = ratio_interval(2 * right, true + given)
    result["intervals"]["invented"] = list(share_interval(invented, free)) if free else None
    for id, own in enumerate(result["categories"].values()):
        own["pairs"] = pairs.of_category(detected, id)
