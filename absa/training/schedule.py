"""When a stage of training is penalised, which epoch it keeps, and when it stops."""

import math
from dataclasses import dataclass
from typing import Any

from absa.evaluation.metrics import constant_heads

History = list[dict[str, Any]]  # an entry for each epoch


@dataclass(frozen=True)
class Stage:
    """One stretch of training, from a fresh optimiser. Its history decides all that it does."""

    name: str
    epochs: int
    patience: float = math.inf
    keep_best: bool = True  # otherwise the last weights stay
    penalty_weight: float = 0.0
    warmup: int = 0
    select: str = "accuracy"
    stream: int = 0  # stages with the same stream see the same order and dropout

    @property
    def unpenalised(self) -> int:
        return min(self.warmup, self.epochs // 2) if self.penalty_weight else 0

    def best(self, history: History) -> int:
        """The epoch to keep so far. Warm-up epochs give way to any that follows."""
        candidates = history[self.unpenalised :] if self.keep_best else []
        return max(candidates or history[-1:], key=self._score)["epoch"]

    def is_over(self, history: History) -> bool:
        since = history[self.best(history) :] if history else []
        waited = sum(self._has_begun(entry["dev"]) for entry in since)
        return len(history) >= self.epochs or waited >= self.patience

    def _has_begun(self, scores: dict[str, Any]) -> bool:
        """Whether every head that is selected on has begun to learn, so that patience counts."""
        constant = constant_heads(scores)
        return not (constant if self.select == "both" else "polarity" in constant)

    def _score(self, entry: dict[str, Any]) -> float:
        if self.select in ("pairs", "labels") and "pairs" in entry["dev"]:
            return entry["dev"]["pairs"]["best_f1"]
        detection = entry["dev"].get("detection") if self.select == "both" else None
        return entry["dev"]["accuracy"] + (detection["f1"] if detection else 0)
