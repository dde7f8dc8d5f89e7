"""Brings what earlier releases stored up to today's format, as it is loaded.

No other module knows an older format. Saved models have a `format_version`, and checkpoints a
`format`. Pickles have neither, so each is known by what its state lacks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from absa.data.batches import Batch
from absa.data.schema import MASK, UNKNOWN, Schema
from absa.data.tasks import TASKS
from absa.models import can, heads, transformer
from absa.models.architecture import Architecture
from absa.models.blend import Blend
from absa.models.config import Config, compose
from absa.models.corpus import Corpus, Sources
from absa.models.recipes import multi_task_for
from absa.readers.reader import Reader
from absa.settings import GROUPS, Settings, Values
from absa_kernels import convert
from absa_kernels.migration import install

State = dict[str, Any]

# What was fixed before it became a setting.
_ONCE_FIXED = ("opinion_free", "blend", "detection_range", "divide_penalty")

# The settings whose defaults have changed since a checkpoint of format 1 was written.
_CHANGED = {*_ONCE_FIXED, "hidden_size", "learning_rate", "batch_size", "patience", "select"}
_CHANGED |= {"freeze_vectors", "category_range", "warmup"}


def completed(stored: Values, names: Iterable[str] = _ONCE_FIXED) -> dict[str, Any]:
    """With those of `names` that are newer than what was stored. They had `Settings`' defaults."""
    return {**{name: getattr(Settings, name) for name in names if name in GROUPS}, **stored}


def records(folder: Path, corpus: str) -> Iterator[Path]:
    """Release 0.1.0 wrote each run to a file of its own, in a folder for its corpus."""
    yield from sorted(folder.glob(f"{corpus}/*.json"))


def began(header: Values) -> int | None:
    """The format in which the run with this checkpoint header began, if there is a run."""
    return header.get("began", header.get("format"))


def defaults_of(header: Values) -> Values:
    """What a run keeps from the release that it began under, unless it is given other values."""
    if began(header) != 1 or "select" not in header["identity"]:  # only multi-task ones changed
        return {}
    return {k: v for k, v in completed(header["identity"]).items() if k in _CHANGED}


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
    def of(cls, header: Values, corpus: Corpus, sources: Sources) -> "FormerRun | None":
        if began(header) != 1:
            return None
        config, today, vectors = corpus.config, corpus.schema, sources.vectors
        then = config.architecture.encoder.open(unfiltered(today), config.settings, vectors, False)
        rows = [UNKNOWN, MASK, *then.schema.word_ids(today.words[MASK + 1 :])]
        seen = rows[: today.seen]
        identity = replace(corpus, schema=then.schema, table=then.table).identity()
        # A student's checksum covered its teacher's answers, which int8 now rounds otherwise.
        if sources.describe().get("teacher", {}).get("precision") == "int8":
            identity["data checksum"] = header["identity"].get("data checksum")
        return cls(
            replace(corpus, table=then.table[rows], pretrained=then.pretrained[seen]),
            identity,
            {tuple(then.table.shape): rows, (then.schema.seen, then.table.shape[1]): seen},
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


def _reader(state: State) -> State:
    """One of format 1 kept less from its last pass, so it starts afresh."""
    options = {name: value for name, value in state.items() if name[0] != "_"}
    return state if "_source" in state else vars(Reader(**options))


def _renamed(old: str, new: str) -> Callable[[State], State]:
    return lambda state: {new if name == old else name: value for name, value in state.items()}


def _on_unpickling(kind: Any, migrate: Callable[[State], State]) -> None:
    kind.__setstate__ = lambda self, state: self.__dict__.update(migrate(state))


class _EncoderLinear(nn.Linear):
    """A pretrained encoder's linear layers had a class of ours, where they are now converted."""

    def __setstate__(self, state: State) -> None:
        self.__class__ = nn.Linear  # type: ignore[assignment]
        self.__setstate__(state)
        convert(self)


def _moved(home: str, names: str) -> dict[str, str]:
    return {name: f"{home}:{name}" for name in names.split()}


_on_unpickling(Architecture, _architecture)
_on_unpickling(Reader, _reader)
_on_unpickling(Batch, _renamed("pieces", "subwords"))
_on_unpickling(Blend, _renamed("usual", "mean_similarity"))
can.__dict__.update(CategoryAttention=heads.CategoryAttention, Polarity=heads.Polarity)
transformer.__dict__.update(Linear=_EncoderLinear)
install(
    {
        "absa.classifier": _moved("absa", "Classifier") | _moved("absa.inference.saving", "Report"),
        "absa.comparison": _moved("absa", "compare"),
        "absa.data.files": {"Place": "types:SimpleNamespace"},
        "absa.data.readers": _moved("absa", "Reader read"),
        "absa.data.records": _moved("absa", "Aspect Sentence"),
        "absa.models.variants": {"Variant": "absa:Architecture"},
        "absa.prediction": _moved("absa", "Prediction"),
        "absa.run": _moved("absa", "build train"),
    }
)
