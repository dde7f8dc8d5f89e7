"""The settings that a paper's models share, as published and as tuned on dev data."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from absa.data.tasks import CATEGORY, TERM, Task
from absa.models.architecture import Architecture
from absa.models.encoders import Data
from absa.settings import GROUPS, Layer, Settings, Values

NETWORK_ALONE = {"opinion_free": False, "blend": False, "select": "both"}  # as the paper has it

# In training sentences. The multi-task models were tuned on corpora between these two sizes.
_SMALL, _LARGE = 1_000, 10_000
_WIDE = {"hidden_size": 300, "learning_rate": 0.002, "freeze_vectors": False, "patience": 5}


class Recipes(NamedTuple):
    """A paper's settings, and the changes to them that did best on dev data."""

    task: Task
    paper: Values
    tuned: Mapping[str, Any] = {}

    def published(self, **values: Any) -> "Recipes":
        return self._replace(paper={**self.paper, **values})

    def tuned_to(self, **values: Any) -> "Recipes":
        return self._replace(tuned={**self.tuned, **values})

    def model(self, name: str, module: Callable, summary: str, **more: Any) -> Architecture:
        """A model with these recipes. Of the tuned model settings, it takes those that it has."""
        tuned = {k: v for k, v in self.tuned.items() if k in self.paper or GROUPS[k] != "model"}
        paper = {k: self.paper.get(k, getattr(Settings, k, None)) for k in tuned}
        defaults = {**self.paper, **tuned}
        more |= {"summary": summary, "paper": paper, "_check": False}
        return Architecture(name, self.task, module, defaults, **more)


def multi_task(recipes: Recipes) -> Recipes:
    """The changes that category detection needs.

    All categories share detection's output layer, so only their attention can tell them apart. With
    weights near zero its tanh is linear, the category's term cancels in the softmax, and every
    category attends alike. The penalty then fixes that in place: on Rest15's dev set, F1 is 10
    after 24 epochs and 40 after 50. Larger weights everywhere would make polarity overfit, so the
    paper's recipe enlarges only detection's and the categories'.

    Polarity peaks within about ten epochs, and detection needs twenty or more. A wide network with
    trained vectors overfits polarity while it waits, so the tuned one is narrow, on frozen vectors.
    """
    return (
        recipes.published(freeze_vectors=True, **NETWORK_ALONE)
        .published(detection_range=0.2, category_range=1.0)  # from the paper's 0.01 it stalls
        .tuned_to(detection_range=0.0, opinion_free=True, blend=True, select="labels")
        .tuned_to(hidden_size=100, learning_rate=0.005, patience=10)
    )


def multi_task_for(settings: Settings, given: Values, data: Data) -> Layer:
    """A multi-task network takes small steps on small data, and learns its words if it must."""
    sentences = len(data.train)
    if given.get("recipe") == "paper":
        return "no vectors", {} if data.vectors else {"freeze_vectors": False}
    if sentences + len(data.taught) < _SMALL:
        size = given.get("batch_size", min(max(sentences // 16, 8), settings.batch_size))
        epochs = math.ceil(100 / math.ceil(sentences / size))  # in which there are 100 steps
        small = {"batch_size": size, "patience": min(max(epochs, 5), 20)}
        return "small data", small | {"divide_penalty": False, "freeze_vectors": data.vectors}
    if not data.vectors:
        return "no vectors", _WIDE
    return "large data", _WIDE if sentences >= _LARGE else {}


CAN_PAPER = Recipes(CATEGORY, {"dev_fraction": 1 / 6, "epochs": 100, "batch_size": 25})
CAN_PAPER = CAN_PAPER.published(optimizer="adagrad", learning_rate=0.01, freeze_vectors=False)

# Read as the chance of dropping, 0.7 is more accurate on dev than as that of keeping. Its price is
# detection on Rest15, whose F1 is 63 in place of 71.
CAN_LSTM = (
    CAN_PAPER.published(hidden_size=300, dropout=0.7, init_range=0.01)
    .tuned_to(optimizer="adam", learning_rate=0.002, averaging=0.99, patience=5, dropout=0.5)
    .tuned_to(init_range=0.1, category_range=0.5, warmup=5, select="pairs")
)

PSS_PAPER = Recipes(TERM, {"dev_fraction": 0.2, "epochs": 50, "batch_size": 64})
PSS_PAPER = PSS_PAPER.published(optimizer="adam", learning_rate=0.001, dropout=0.3, init_range=0.01)
