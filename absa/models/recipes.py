"""The settings that a paper's models share, as published and as tuned on dev data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from absa.data.tasks import CATEGORY, TERM, Task
from absa.models.architecture import Architecture
from absa.settings import GROUPS, Settings

NETWORK_ALONE = {"opinion_free": False, "blend": False}  # settings that release 0.1.0 lacked
FORMERLY_FIXED = {"detection_range": 0.0, "divide_penalty": False}  # those that came later still

# In training sentences. The multi-task models were tuned on corpora between these two sizes.
_SMALL, _LARGE = 1_000, 10_000
_WIDE = {"hidden_size": 300, "learning_rate": 0.002, "freeze_vectors": False, "patience": 5}

# The multi-task models' defaults in earlier releases, where they differ from today's.
_FORMER: dict[str, dict[str, Any]] = {
    "tuned": {**FORMERLY_FIXED, **_WIDE},
    "paper": {**FORMERLY_FIXED, "category_range": 0.01, "select": "accuracy"}
    | {"freeze_vectors": False, "warmup": 0},
}


class Recipes(NamedTuple):
    """A paper's settings, and the changes to them that docs/results.md explains."""

    task: Task
    paper: Mapping[str, Any]
    tuned: Mapping[str, Any] = {}

    def published(self, **values: Any) -> "Recipes":
        return self._replace(paper={**self.paper, **values})

    def tuned_to(self, **values: Any) -> "Recipes":
        return self._replace(tuned={**self.tuned, **values})

    def model(self, name: str, module: Callable, summary: str, **outputs: bool) -> Architecture:
        """A model with these recipes. Of the tuned model settings, it takes those that it has."""
        tuned = {k: v for k, v in self.tuned.items() if k in self.paper or GROUPS[k] != "model"}
        paper = {k: self.paper.get(k, getattr(Settings, k, None)) for k in tuned}
        defaults = {**self.paper, **tuned}
        return Architecture(
            name, self.task, module, defaults, summary=summary, paper=paper, **outputs
        )


def multi_task(recipes: Recipes) -> Recipes:
    """The changes that category detection needs. docs/models.md gives the evidence for each."""
    return (
        recipes.published(select="both", freeze_vectors=True, **NETWORK_ALONE)
        .published(detection_range=0.2, category_range=1.0)  # from the paper's 0.01 it stalls
        .tuned_to(detection_range=0.0)
        .tuned_to(hidden_size=100, learning_rate=0.005, patience=10)
    )


def as_begun(
    architecture: Architecture, changes: Mapping[str, Any], begun: Mapping[str, Any]
) -> dict[str, Any]:
    """The `changes` with which to resume a run that was `begun` with these settings, if any.

    A default that has changed since then keeps its former value.
    """
    if not begun or "blend" not in architecture.paper:
        return dict(changes)
    former = _FORMER["paper" if changes.get("recipe") == "paper" else "tuned"]
    kept = {k: v for k, v in former.items() if k in architecture.defaults and begun.get(k, v) == v}
    return {**kept, **(changes if "blend" in begun else network_alone(architecture, changes))}


def network_alone(architecture: Architecture, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `changes`, added to those that make a multi-task model train as in release 0.1.0."""
    if "blend" not in architecture.defaults or changes.get("recipe") == "paper":
        return dict(changes)
    return {**NETWORK_ALONE, "select": "both", **changes}


def suited(
    architecture: Architecture,
    settings: Settings,
    given: Mapping[str, Any],
    sentences: int,
    vectors: bool,
) -> Settings:
    """A multi-task model's settings for this much training data. Those that are `given` stay."""
    if not settings.blend or sentences >= _SMALL:
        return widened(architecture, settings, given, sentences, vectors)
    size = given.get("batch_size", min(max(sentences // 16, 8), settings.batch_size))
    epochs = math.ceil(100 / math.ceil(sentences / size))  # in which there are 100 steps
    small = {"batch_size": size, "patience": min(max(epochs, 5), 20), "divide_penalty": False}
    small |= {"hidden_size": 100, "learning_rate": 0.005, "freeze_vectors": vectors}
    if given.get("recipe") == "paper":
        del small["learning_rate"], small["patience"]
    return _unless_given(settings, small, given)


def widened(
    architecture: Architecture,
    settings: Settings,
    given: Mapping[str, Any],
    sentences: int,
    vectors: bool,
) -> Settings:
    """A multi-task network learns its words if it has no `vectors`, or has data enough."""
    if "blend" not in architecture.paper:
        return settings
    if given.get("recipe") == "paper":
        return settings if vectors else _unless_given(settings, {"freeze_vectors": False}, given)
    return settings if vectors and sentences < _LARGE else _unless_given(settings, _WIDE, given)


def _unless_given(settings: Settings, values: dict[str, Any], given: Mapping[str, Any]) -> Settings:
    kept = {*given, "learning_rate"} if "optimizer" in given else given
    return replace(settings, **{name: value for name, value in values.items() if name not in kept})


CAN_PAPER = Recipes(CATEGORY, {"dev_fraction": 1 / 6, "epochs": 100, "batch_size": 25})
CAN_PAPER = CAN_PAPER.published(optimizer="adagrad", learning_rate=0.01, freeze_vectors=False)

CAN_LSTM = (
    CAN_PAPER.published(hidden_size=300, dropout=0.7, init_range=0.01)
    .tuned_to(optimizer="adam", learning_rate=0.002, averaging=0.99, patience=5, dropout=0.5)
    .tuned_to(init_range=0.1, category_range=0.5, warmup=5, select="pairs")
    .tuned_to(opinion_free=True, blend=True)
)

PSS_PAPER = Recipes(TERM, {"dev_fraction": 0.2, "epochs": 50, "batch_size": 64})
PSS_PAPER = PSS_PAPER.published(optimizer="adam", learning_rate=0.001, dropout=0.3, init_range=0.01)
