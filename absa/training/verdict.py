"""Whether a trained model beats the baselines on sentences that it did not learn from."""

from collections.abc import Iterator, Sequence
from typing import Any

from absa.data.datasets import Dataset
from absa.data.examples import Example
from absa.evaluation.baselines import BASELINES, BagOfWords, cross_validated, majority
from absa.evaluation.metrics import constant_heads
from absa.evaluation.scoring import Observed
from absa.io.escaping import visible
from absa.models.architecture import Architecture
from absa.training.blending import folds_of

_ENOUGH_DEV = 200  # sentences; on fewer, F1 is uncertain by 0.06 or more
_LEAST_RECALL, _ENOUGH_ASPECTS = 1 / 3, 10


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
        return own["balanced_f1" if detects else "accuracy"]

    return {
        "on": on,
        "measure": "balanced F1" if detects else "accuracy",
        "model": figure(scores),
        "majority": figure(majority(dev, detects)),
        "bag_of_words": figure(bag),
        "recall": recalls(scores),
        "missed": missed(scores),
    }


def recalls(scores: dict[str, Any]) -> dict[str, float]:
    """Each label's: of its pairs if the model finds categories, and else of its aspects."""
    labels = scores["labels"].items()
    return {name: own.get("found", own["recall"]) for name, own in labels if own["aspects"]}


def missed(scores: dict[str, Any]) -> list[str]:
    """The labels that the model seldom finds, of those with enough aspects to tell."""
    rare = (name for name, recall in recalls(scores).items() if recall < _LEAST_RECALL)
    return [name for name in rare if scores["labels"][name]["aspects"] >= _ENOUGH_ASPECTS]


def comparison(verdict: dict[str, Any]) -> str:
    others = [f"{name} {verdict[key]:.2%}" for key, name in BASELINES.items()]
    own = "{measure} in {on}: this model {model:.2%}".format(**verdict)
    each = (f"{visible(name)} {recall:.0%}" for name, recall in verdict["recall"].items())
    return f"{', '.join([own, *others])}\nrecall in {verdict['on']}: {', '.join(each)}"


def advice(verdict: dict[str, Any], remedies: Sequence[str]) -> str | None:
    """What to tell the user, unless the model beats both baselines and finds every label."""
    model, faults = verdict["model"], []
    if model < 1 and (
        unbeaten := [name for key, name in BASELINES.items() if verdict[key] >= model]
    ):
        faults.append(f"does not beat {' or '.join(unbeaten)}")
    if rare := [f"{verdict['recall'][x]:.0%} of what is {visible(x)}" for x in verdict["missed"]]:
        faults.append(f"finds only {' and '.join(rare)}")
    if not faults:
        return None
    return f"the model {', and '.join(faults)}; things to try: {'; '.join(remedies)}"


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
