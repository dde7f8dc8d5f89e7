"""Which runs a reproduction consists of."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from absa.errors import InputError
from absa.models.config import Config, resolve_config
from absa.models.recipes import NETWORK_ALONE
from absa.models.registry import resolve
from absa.reproduction.papers import Paper
from absa.settings import GROUPS

PAIR_SEEDS = 5
SWEPT_CORPUS = "laptop"  # the smallest


@dataclass(frozen=True)
class Trial:
    """One run. Unless it is `tested`, it never reads the test set."""

    corpus: str
    config: Config
    tested: bool = True

    @property
    def model(self) -> str:
        return self.config.architecture.name

    @property
    def system(self) -> str:
        return "+".join(filter(None, (self.model, self.config.settings.pss)))

    @property
    def key(self) -> Hashable:
        """Equal for trials that train alike."""
        return self.corpus, self.model, *self.config.values.items()

    @property
    def baseline_key(self) -> Hashable:
        """Equal for trials that can share a baseline."""
        shared = (item for item in self.config.values.items() if GROUPS.get(item[0]) != "pss")
        return self.corpus, self.model, self.tested, *shared

    def seeded(self, seed: int) -> "Trial":
        return replace(self, config=self.config.changed(seed=seed))

    def __str__(self) -> str:
        return f"{self.system} on {self.corpus}, seed {self.config.settings.seed}"


@dataclass(frozen=True)
class Plan:
    """A paper, with `changes` to every system's settings."""

    paper: Paper
    changes: Mapping[str, Any]

    def trial(self, corpus: str, system: str, tested: bool = True, **changes: Any) -> Trial:
        model, _, mode = system.partition("+")
        own = self.paper.corpora[corpus]
        changes = {**own.settings, **({"pss": mode, **own.pss} if mode else {}), **changes}
        alone = NETWORK_ALONE if resolve(model).detects else {}
        return Trial(corpus, resolve_config(model, {**alone, **self.changes, **changes}), tested)

    def default(self, corpus: str, model: str) -> Trial:
        """The model as `absa train` runs it: blended, and on all the sentences."""
        return Trial(corpus, resolve_config(model, {**self.changes, "recipe": "tuned"}))

    def trials(self, only: Collection[str] = (), seeds: int | None = None) -> list[Trial]:
        """Every first seed before any second. `only` names corpora, systems and studies."""
        studies = self._studies()
        kinds = [list(self.paper.corpora), list(self.paper.published), list(studies)]
        known = [name for kind in kinds for name in kind]
        if unknown := [name for name in only if name not in known]:
            raise InputError(f"there is no {unknown[0]!r} to run; choose from {', '.join(known)}")
        corpora, systems, chosen = ([n for n in kind if n in only] or kind for kind in kinds)

        trials = [
            trial.seeded(seed)
            for study in chosen
            for seed in range(seeds or (1 if study in ("tables", "sweep") else PAIR_SEEDS))
            for trial in studies[study]
            if trial.corpus in corpora and trial.system in systems
        ]
        if not trials:
            raise InputError(f"no run matches all of {', '.join(only)}")
        unique: dict[Hashable, Trial] = {}
        for trial in trials:
            unique.setdefault(trial.key, trial)
        return sorted(unique.values(), key=lambda trial: trial.config.settings.seed)

    def pairs(self) -> Iterator[tuple[str, str, str]]:
        """Corpus, baseline and method."""
        for name, corpus in self.paper.corpora.items():
            for pair in self.paper.pairs:
                if set(pair) <= set(self.paper.systems(name)) and "binary" not in corpus.settings:
                    yield name, *pair

    def _studies(self) -> dict[str, list[Trial]]:
        """The trials of each study, for one seed."""
        paper, swept = self.paper, partial(self.trial, SWEPT_CORPUS)
        studies = {
            "tables": [self.trial(c, system) for c in paper.corpora for system in paper.systems(c)],
            "pairs": [self.trial(c, system) for c, *pair in self.pairs() for system in pair],
        }
        if paper.thresholds:
            sweep = product(methods := [method for _, method in paper.pairs], paper.thresholds)
            studies["sweep"] = [swept(each, False, entropy_threshold=bits) for each, bits in sweep]
            studies["saliency"] = [swept(method, saliency="gradient") for method in methods]
        if paper.blended and self.changes.get("recipe") != "paper":
            studies["default"] = [self.default(corpus, model) for corpus, model in paper.blended]
        return studies
