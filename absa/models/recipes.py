"""The settings that a paper's models share, as published and as tuned on dev data."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from absa.data.tasks import CATEGORY, TERM, Task
from absa.models.architecture import Architecture
from absa.settings import GROUPS, Settings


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


CAN_PAPER = Recipes(CATEGORY, {"dev_fraction": 1 / 6, "epochs": 100, "batch_size": 25})
CAN_PAPER = CAN_PAPER.published(optimizer="adagrad", learning_rate=0.01, freeze_vectors=False)

CAN_LSTM = (
    CAN_PAPER.published(hidden_size=300, dropout=0.7, init_range=0.01)
    .tuned_to(optimizer="adam", learning_rate=0.002, averaging=0.99, patience=5, dropout=0.5)
    .tuned_to(init_range=0.1, category_range=0.5, warmup=5, select="both")
)

PSS_PAPER = Recipes(TERM, {"dev_fraction": 0.2, "epochs": 50, "batch_size": 64})
PSS_PAPER = PSS_PAPER.published(optimizer="adam", learning_rate=0.001, dropout=0.3, init_range=0.01)
