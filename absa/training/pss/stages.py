"""The stages of a run: a baseline, then the rounds of PSS (Tang et al. 2019)."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import nn

from absa.data.datasets import Dataset, TermDataset
from absa.evaluation.scoring import evaluate
from absa.settings import Settings
from absa.training.loop import Fit, Trainer
from absa.training.pss import mining
from absa.training.pss.mining import Mined
from absa.training.pss.saliency import influences
from absa.training.schedule import History, Stage


class Stages:
    """Trains from `fresh()` on `data`. Every PSS variant shares the baseline, and what is mined."""

    def __init__(self, trainer: Trainer, fresh: Callable[[], nn.Module], data: Dataset) -> None:
        self.trainer, self.fresh, self.data = trainer, fresh, data
        settings = trainer.settings
        self.first = Stage(
            "baseline" if settings.pss else "train",
            settings.epochs,
            patience=settings.patience,
            penalty_weight=settings.penalty_weight,
            warmup=settings.warmup,
            select=settings.select,
        )
        self._mined: dict[Settings, tuple[list[Mined], History]] = {}

    @cached_property
    def baseline(self) -> Fit:
        return self.trainer.fit(self.fresh(), self.data, self.first)

    def run(self, settings: Settings) -> Fit:
        """The last stage, with the history of them all. `settings` may differ in those of PSS."""
        if settings.pss not in (None, "kt") and settings.saliency == "gradient":
            self._check_saliency()
        baseline, _, history = self.baseline
        if not settings.pss:
            return self.baseline
        if settings.pss == "kt":
            more = Stage("kt", (settings.rounds + 1) * settings.round_epochs, stream=1)
            return self.trainer.fit(deepcopy(baseline), self.data, more).after(history)
        supervised, _, rounds = self._supervised(settings)
        last = replace(self.first, name="supervised", penalty_weight=settings.gamma, warmup=0)
        return self.trainer.fit(self.fresh(), supervised, last).after(history + rounds)

    def describe(self, settings: Settings, final: nn.Module) -> tuple[dict[str, Any], list | None]:
        """What PSS adds to metrics.json after `run(settings)`, and the lines of mined.jsonl."""
        if not settings.pss:
            return {}, None
        baseline = self.baseline.module
        pss: dict[str, Any] = {
            "mode": settings.pss,
            "baseline_dev": evaluate(baseline, self.trainer.dev),
        }
        if settings.pss == "kt":
            return {"pss": pss}, None
        data, words, _ = self._supervised(settings)
        pss |= {
            "active": sum(word.active for word in words),
            "misleading": sum(not word.active for word in words),
            "baseline_distance": mining.distance(baseline, data),
            "distance": mining.distance(final, data),
        }
        return {"pss": pss}, [mining.describe(w, data) for w in sorted(words, key=lambda w: w.row)]

    def _check_saliency(self) -> None:
        """Refuses a model without word vectors now, and not after its baseline has trained."""
        assert isinstance(self.data, TermDataset)
        next(influences(self.fresh(), self.data, "gradient"))

    def _supervised(self, settings: Settings) -> tuple[TermDataset, list[Mined], History]:
        """The data with its targets, the words behind them, and the history of their mining."""
        assert isinstance(self.data, TermDataset)
        key = replace(settings, pss="as", gamma=0, active_target="share")  # these come after mining
        if key not in self._mined:
            self._mined[key] = self._mine(self.data, key)
        words, rounds = self._mined[key]
        return mining.supervise(self.data, words, settings), words, rounds

    def _mine(self, data: TermDataset, settings: Settings) -> tuple[list[Mined], History]:
        """Algorithm 1, lines 2 to 25: mine, hide, train on."""
        module = deepcopy(self.baseline.module)
        words: list[Mined] = []
        history: History = []
        for round in range(1, settings.rounds + 1):
            found = mining.mine(module, data, words, round, settings)
            words += found
            active = sum(word.active for word in found)
            self.trainer.progress.say(
                f"round {round}: {active} active, {len(found) - active} misleading"
            )
            if round == settings.rounds:
                break  # no later round would read these weights
            stage = Stage(f"round {round}", settings.round_epochs, keep_best=False, stream=round)
            if settings.restart:
                module, stage = self.fresh(), replace(self.first, name=stage.name, stream=round)
            history += self.trainer.fit(module, mining.hide(data, words, settings), stage).history
        return words, history
