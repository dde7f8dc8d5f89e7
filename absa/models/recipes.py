"""The settings that a paper's models share, as published and as tuned on dev data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from absa.data.tasks import CATEGORY, TERM, Task
from absa.models.architecture import Architecture
from absa.settings import GROUPS, Settings

NETWORK_ALONE = {"opinion_free": False, "blend": False}  # settings that release 0.1.0 lacked
_SMALL = 1_000  # training sentences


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


def network_alone(architecture: Architecture, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The `changes`, added to those that make a multi-task model train as in release 0.1.0."""
    if "blend" not in architecture.defaults or changes.get("recipe") == "paper":
        return dict(changes)
    return {**NETWORK_ALONE, "select": "both", **changes}


def suited(settings: Settings, given: Mapping[str, Any], sentences: int, vectors: bool) -> Settings:
    """A blend's settings for this many training sentences. Those that are `given` stay."""
    if not settings.blend or sentences >= _SMALL:
        return settings
    size = given.get("batch_size", min(max(sentences // 16, 8), settings.batch_size))
    epochs = math.ceil(100 / math.ceil(sentences / size))  # in which there are 100 steps
    small = {"batch_size": size, "patience": max(settings.patience, min(epochs, 20))}
    small |= {"hidden_size": 100, "learning_rate": 0.005, "freeze_vectors": vectors}
    if "optimizer" in given or given.get("recipe") == "paper":
        del small["learning_rate"]
    return replace(settings, **{name: value for name, value in small.items() if name not in given})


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
