"""From a run's files to its configuration, its schema and the examples that it learns from."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from torch import Tensor

from absa.data.datasets import Dataset
from absa.data.examples import Example, hold_out, hold_out_no_aspect
from absa.data.schema import Schema, collect_schema
from absa.data.tokens import Tokenizer
from absa.errors import InputError
from absa.io.files import PathLike
from absa.io.progress import Progress
from absa.models.architecture import Architecture
from absa.models.config import Config, resolve_config
from absa.models.encoders import Data
from absa.models.selection import Selection, Source, listed, load
from absa.readers.records import Sentence
from absa.settings import Values

_ROLES = "train", "dev", "test"
Parts = dict[str, Selection]  # by role. A student also has its model-labelled texts


@dataclass
class Sources:
    """What a run reads."""

    train: Source
    dev: Source | None = None
    test: Source | None = None
    vectors: PathLike | None = None
    tokenizer: Tokenizer | None = None
    taught_by: Config | None = field(default=None, init=False)  # a student's teacher

    def read(self, config: Config, progress: Progress) -> tuple[Schema, Parts]:
        settings, task = config.settings, config.architecture.task
        whole = load(self.train, "train", config, tokenizer=self.tokenizer)
        kept, held = whole.examples, list[Example]()
        no_aspect, also_held = whole.no_aspect, list[Sentence]()
        if self.dev is None:
            kept, held = hold_out(kept, settings.dev_fraction, settings.seed)
            no_aspect, also_held = hold_out_no_aspect(no_aspect, kept, held, settings.seed)
        schema = collect_schema(kept, held, task, self.tokenizer, no_aspect)
        parts = {"train": replace(whole, examples=kept, no_aspect=no_aspect)}
        parts["dev"] = Selection(held, {}, no_aspect=also_held)
        for role, source in (("dev", self.dev), ("test", self.test)):
            if source is not None:
                parts[role] = load(source, role, config, schema)
        return schema, parts

    def identity(self, corpus: "Corpus") -> dict[str, Any]:
        """What a resumed run must have in common with the one that it goes on from."""
        return corpus.identity()

    def describe(self) -> dict[str, Any]:
        """What these sources add to metrics.json."""
        return {}

    def remedies(self, config: Config) -> list[str]:
        """What to try if a model that learnt from them does not beat the baselines."""
        model, has_vectors = config.architecture, self.vectors is not None
        own = model.encoder.remedies(config.settings, has_vectors, not model.task.has_spans)
        return [*own, "label more rows", model.task.remedy]


class Undivided(Sources):
    """For `build`. The schema has the words of every sentence, and the settings are `train`'s."""

    def read(self, config: Config, progress: Progress) -> tuple[Schema, Parts]:
        examples = load(self.train, "train", config, tokenizer=self.tokenizer).examples
        schema = collect_schema(examples, [], config.architecture.task, self.tokenizer)
        with suppress(InputError):  # from a single sentence, none can be held out
            examples, _ = hold_out(examples, config.settings.dev_fraction, config.settings.seed)
        return schema, {"train": Selection(examples, {})}


@dataclass(frozen=True)
class Corpus:
    """All that a run knows before it trains."""

    config: Config
    schema: Schema
    table: Tensor  # [words, width] the starting word vectors
    pretrained: Tensor  # [seen, width] those that a file gave, or zeros; no columns without one
    parts: Parts

    @cached_property
    def data(self) -> dict[str, Dataset]:
        model, roles = self.config.architecture, [r for r in self.parts if r in _ROLES]
        return {role: self.parts[role].encoded(model, self.schema) for role in roles}

    def identity(self) -> dict[str, Any]:
        """All that decides the weights."""
        parts, encoder = [self.data["train"], self.data["dev"]], self.schema.encoder
        parts += [rows for part in parts if (rows := part.for_training()) is not part]
        fields = [value for part in parts for value in vars(part).values()]
        return {
            "model": self.config.architecture.name,
            **self.config.values,
            "data checksum": checksum(each for each in fields if isinstance(each, np.ndarray)),
            "vectors checksum": checksum([self.table.numpy()]),
            **({"encoder checksum": f"{encoder.checksum:08x}"} if encoder else {}),
        }


def checksum(arrays: Iterable[np.ndarray | np.bytes_]) -> str:
    return f"{reduce(lambda crc, array: zlib.crc32(array.tobytes(), crc), arrays, 0):08x}"


def prepare(
    model: str | Architecture,
    flags: Values,
    sources: Sources,
    progress: Progress,
    resumed: Values | None = None,
) -> Corpus:
    configure = partial(resolve_config, model, flags, teacher=sources.taught_by, resumed=resumed)
    schema, parts = sources.read(config := configure(), progress)
    for role, part in parts.items():
        counts = "{aspects} aspects in {sentences} sentences".format(**part.summary())
        if free := part.summary().get("opinion_free"):
            counts += f", of which {free} have no opinion"
        dropped = f"; dropped {listed(part.dropped)}" if part.dropped else ""
        progress.say(f"{role}: {counts}{dropped}")

    train, path, encoder = parts["train"], sources.vectors, config.architecture.encoder
    schema, table, pretrained, width = encoder.open(schema, config.settings, path, progress.shown)
    taught = [example for each in train.soft for example in each.examples]
    config = configure(data=Data(train.examples, taught, width, path is not None))
    if (size := config.settings.embedding_size) != table.shape[1]:
        raise InputError(f"embedding_size is {size}, but {path} has {width}")
    if path is None and config.settings.freeze_vectors:
        progress.warn("word vectors stay random; add --vectors or --no-freeze-vectors")
    return Corpus(config, schema, table, pretrained, parts)
