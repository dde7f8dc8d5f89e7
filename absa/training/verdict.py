"""Whether a trained model beats the baselines on sentences that it did not learn from."""

from collections.abc import Iterator, Sequence
from typing import Any

from absa.data.datasets import Dataset
from absa.data.examples import Example
from absa.evaluation.baselines import BASELINES, BagOfWords, cross_validated, majority
from absa.evaluation.metrics import constant_heads
from absa.evaluation.scoring import Observed
from absa.models.architecture import Architecture
from absa.training.blending import folds_of

_ENOUGH_DEV = 200  # sentences; on fewer, F1 is uncertain by 0.06 or more


def judge(
    scores: dict[str, Any],
    model: Architecture,
    train: Sequence[Example],
    dev: Dataset,
    every: Observed | None,
) -> dict[str, Any]:
    """The `baselines` of metrics.json, from the model's dev `scores`.

    A blend's answers for `every` sentence serve in place of a small dev set. The baselines find no
    terms, so a model that does is compared by accuracy.
    """
    detects, on = "pairs" in scores and not model.tags, "dev"
    if every and len(dev) < _ENOUGH_DEV and (folds := folds_of(every.data.examples)).any():
        dev, scores, on = every.data, every.scores(), "cross-validation"
        bag = cross_validated(dev, folds)
    else:
        bag = BagOfWords.fit(train, dev.schema, detects).scores(dev)

    def figure(own: dict[str, Any]) -> float:
        return own["pairs"]["f1"] if detects else own["accuracy"]

    return {
        "on": on,
        "measure": "pair F1" if detects else "accuracy",
        "model": figure(scores),
        "majority": figure(majority(dev, detects)),
        "bag_of_words": figure(bag),
    }


def comparison(verdict: dict[str, Any]) -> str:
    others = [f"{name} {verdict[key]:.2%}" for key, name in BASELINES.items()]
    return "{measure} in {on}: this model {model:.2%}, ".format(**verdict) + ", ".join(others)


def advice(verdict: dict[str, Any], remedies: Sequence[str]) -> str | None:
    """What to tell the user, unless the model beats both baselines or makes no mistake."""
    model = verdict["model"]
    unbeaten = [name for key, name in BASELINES.items() if verdict[key] >= model]
    if not unbeaten or model == 1:
        return None
    return f"the model does not beat {' or '.join(unbeaten)}; things to try: {'; '.join(remedies)}"


def problems(dev: dict[str, Any], model: Architecture) -> Iterator[str]:
    """What a network has failed to learn, by its `dev` scores."""
    longer = "train it for longer"
    if "polarity" in constant_heads(dev):
        yield f"the model gives every dev aspect the same label; {longer}"
    if "detection" in constant_heads(dev):
        yield f"the model detects the same categories, or none, in every dev sentence; {longer}"
    elif (recall := dev.get("detection", {}).get("recall", 1)) < 0.5:
        yield (
            f"the model detects only {recall:.0%} of dev's {model.task.plural}, so it will "
            "miss many in plain text; raise --patience, or give it more data"
        )


def doubt(examples: Sequence[Example]) -> str | None:
    """A doubt about the share of training sentences that have no opinion."""
    free = sum(not example.sentence.aspects for example in examples)
    if free > len(examples) / 2:
        return (
            f"{free:,} of the {len(examples):,} training sentences have no category, "
            "and teach that they hold no opinion; "
            "if they are only unlabelled, remove them or give --no-opinion-free"
        )
    return None
