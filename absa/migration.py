"""Brings what earlier releases stored up to today's format, as it is loaded.

No other module knows an older format. Saved models have a `format_version`, and checkpoints a
`format`. Pickles have neither, so each is known by what its state lacks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from absa.data.batches import Batch
from absa.data.schema import MASK, UNKNOWN, Schema, pretrained_only
from absa.data.tasks import TASKS
from absa.io.files import PathLike
from absa.models import can, heads
from absa.models.architecture import Architecture
from absa.models.blend import Blend
from absa.models.config import Config, compose
from absa.models.corpus import Corpus
from absa.models.recipes import multi_task_for
from absa.settings import GROUPS, Settings, Values
from absa_kernels.migration import install

State = dict[str, Any]

# What was fixed before it became a setting.
_ONCE_FIXED = {
    "opinion_free": False,
    "blend": False,
    "detection_range": 0.0,
    "divide_penalty": False,
}

# The settings whose defaults have changed since a checkpoint of format 1 was written.
_CHANGED = (*_ONCE_FIXED, "hidden_size", "learning_rate", "batch_size", "patience", "select")
_CHANGED += ("freeze_vectors", "category_range", "warmup")


def saved_settings(stored: Values) -> Values:
    return {**_ONCE_FIXED, **stored}


def completed(stored: Values, names: Iterable[str] = GROUPS) -> dict[str, Any]:
    """A setting that is newer than a record or a checkpoint had its default value."""
    return {**{name: getattr(Settings, name) for name in names if name in GROUPS}, **stored}


def records(folder: Path, corpus: str) -> Iterator[Path]:
    """Release 0.1.0 wrote each run to a file of its own, in a folder for its corpus."""
    yield from sorted(folder.glob(f"{corpus}/*.json"))


def defaults_of(identity: Values) -> Values:
    """What a run that began in checkpoint format 1 keeps, unless it is given other values."""
    detects = identity.get("select") is not None
    return {k: v for k, v in saved_settings(identity).items() if k in _CHANGED} if detects else {}


def unfiltered(schema: Schema) -> Schema:
    """With every training word, by frequency."""
    words = (*schema.words[: MASK + 1], *schema.candidates)
    return replace(schema, words=words, seen=len(words), candidates=())


class FormerRun(NamedTuple):
    """A run that began in checkpoint format 1, whose schema was `unfiltered`."""

    corpus: Corpus  # today's, with the starting vectors that the words had then
    identity: dict[str, Any]  # with the checksums that the data and the vectors had then
    rows: dict[tuple[int, ...], list[int]]  # of today's words, by the shape of a word table then

    @classmethod
    def of(cls, corpus: Corpus, vectors: PathLike | None) -> "FormerRun":
        config, today = corpus.config, corpus.schema
        schema = unfiltered(today)
        schema, table, _ = config.architecture.encoder.open(schema, config.settings, vectors, False)
        rows = [UNKNOWN, MASK, *schema.word_ids(today.words[MASK + 1 :])]
        seen = rows[: today.seen]
        pretrained = pretrained_only(schema, table, config.settings.seed)[seen]
        return cls(
            replace(
                corpus, table=table[rows], pretrained=pretrained[:, : corpus.pretrained.shape[1]]
            ),
            replace(corpus, schema=schema, table=table).identity(),
            {tuple(table.shape): rows, (schema.seen, table.shape[1]): seen},
        )

    def tensor(self, stored: Tensor, like: Tensor) -> Tensor:
        rows = self.rows.get(stored.shape)
        return stored[rows] if rows and len(rows) == len(like) else stored


def classifier(state: State) -> State:
    """A pickled `Classifier` once held its settings apart, and its blend inside the network."""
    if "config" in state:
        return state
    model, module = state.pop("architecture"), state["module"]
    config = Config(model, replace(state.pop("_settings"), **model.encoder.fixed))
    blend, baseline = module.__dict__.pop("blend", None), state.pop("_baseline", None)
    return state | {"config": config, "blend": blend, "baseline": baseline}


def _architecture(state: State) -> State:
    if "for_data" in state:
        return state
    if "base" in state:  # it was a `Variant`
        return vars(compose(state["base"], state["defaults"]))
    for_data = multi_task_for if "blend" in state.get("paper", ()) else None
    return state | {"task": TASKS[state["task"]], "for_data": for_data}


def _renamed(old: str, new: str) -> Callable[[State], State]:
    return lambda state: {new if name == old else name: value for name, value in state.items()}


def _on_unpickling(kind: Any, migrate: Callable[[State], State]) -> None:
    kind.__setstate__ = lambda self, state: vars(self).update(migrate(state))


def _moved(home: str, names: str) -> dict[str, str]:
    return {name: f"{home}:{name}" for name in names.split()}


_on_unpickling(Architecture, _architecture)
_on_unpickling(Batch, _renamed("pieces", "subwords"))
_on_unpickling(Blend, _renamed("usual", "mean_similarity"))
can.__dict__.update(CategoryAttention=heads.CategoryAttention, Polarity=heads.Polarity)
install(
    {
        "absa.classifier": _moved("absa", "Classifier") | _moved("absa.inference.saving", "Report"),
        "absa.comparison": _moved("absa", "compare"),
        "absa.data.records": _moved("absa", "Aspect Sentence"),
        "absa.models.variants": {"Variant": "absa:Architecture"},
        "absa.prediction": _moved("absa", "Prediction"),
        "absa.run": _moved("absa", "build train"),
    }
)
