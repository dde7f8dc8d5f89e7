"""Which runs a reproduction consists of."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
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

    def default(self, corpus: str, model: str, **changes: Any) -> Trial:
        """The model as `absa train` runs it: blended, and on all the sentences."""
        changes = {**self.changes, "recipe": "tuned", **changes}
        return Trial(corpus, resolve_config(model, changes))

    def trials(self, only: Collection[str] = (), seeds: int | None = None) -> list[Trial]:
        """Every first seed before any second. `only` names corpora, systems and studies."""
        studies = {"tables": self._tables, "pairs": self._pairs}
        if self.paper.thresholds:
            studies |= {"sweep": self._sweep, "saliency": self._saliency}
        if self.paper.blended and self.changes.get("recipe") != "paper":
            studies["default"] = self._default
        kinds = [list(self.paper.corpora), list(self.paper.published), list(studies)]
        known = [name for kind in kinds for name in kind]
        if unknown := [name for name in only if name not in known]:
            raise InputError(f"there is no {unknown[0]!r} to run; choose from {', '.join(known)}")
        corpora, systems, chosen = ([n for n in kind if n in only] or kind for kind in kinds)

        trials = [
            trial
            for study in chosen
            for seed in range(seeds or (1 if study in ("tables", "sweep") else PAIR_SEEDS))
            for trial in studies[study](seed)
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

    def _tables(self, seed: int) -> Iterator[Trial]:
        for corpus in self.paper.corpora:
            for system in self.paper.systems(corpus):
                yield self.trial(corpus, system, seed=seed)

    def _pairs(self, seed: int) -> Iterator[Trial]:
        for corpus, *pair in self.pairs():
            for system in pair:
                yield self.trial(corpus, system, seed=seed)

    def _default(self, seed: int) -> Iterator[Trial]:
        for corpus, model in self.paper.blended:
            yield self.default(corpus, model, seed=seed)

    def _saliency(self, seed: int) -> Iterator[Trial]:
        for _, method in self.paper.pairs:
            yield self.trial(SWEPT_CORPUS, method, seed=seed, saliency="gradient")

    def _sweep(self, seed: int) -> Iterator[Trial]:
        for _, method in self.paper.pairs:
            for bits in self.paper.thresholds:
                yield self.trial(SWEPT_CORPUS, method, False, seed=seed, entropy_threshold=bits)
