"""From a file or sentences to the examples that one model can use."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from absa.data.batches import Batch
from absa.data.datasets import Dataset, encode
from absa.data.examples import Example, SoftLabels, select
from absa.data.schema import Schema
from absa.data.tagging import TaggedTerms
from absa.data.tasks import TASKS
from absa.data.tokens import Tokenizer
from absa.errors import InputError
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.config import Config
from absa.models.registry import names
from absa.readers.frames import is_frame
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.settings import Settings

Source = PathLike | Iterable[Sentence]


@dataclass(frozen=True)
class Selection:
    """The usable examples of a source, and how many things were dropped for each reason."""

    examples: list[Example]
    dropped: dict[str, int]
    notes: dict[str, int] = field(default_factory=dict)  # what its reader skipped or assumed
    no_aspect: Sequence[Sentence] = ()  # those without a usable term, for a model that finds terms
    soft: Sequence[SoftLabels] = ()  # what a student learns beside the examples

    @property
    def sentences(self) -> list[Sentence]:
        """Each once, whatever the number of its rows."""
        return [*{id(e.sentence): e.sentence for e in self.examples}.values(), *self.no_aspect]

    def encoded(self, architecture: Architecture, schema: Schema) -> Dataset[Batch]:
        examples = [*self.examples, *(e for each in self.soft for e in each.examples)]
        data: Dataset[Batch]
        if architecture.tags or architecture.task in architecture.encoder.whole_sentences:
            others = [*self.no_aspect, *(each.sentence for each in self.soft)]
            data = TaggedTerms(examples, others, schema)
        else:
            data = encode(examples, schema, architecture.task)
        if self.soft:
            data.soften(self.soft)
        return data

    def opinionated(self) -> "Selection":
        """With the sentences that have no opinion dropped after all."""
        kept = [example for example in self.examples if example.sentence.aspects]
        free = Counter({"sentences without a category": len(self.examples) - len(kept)})
        return replace(self, examples=kept, dropped=dict(Counter(self.dropped) + free))

    def summary(self) -> dict[str, Any]:
        free = sum(not example.sentence.aspects for example in self.examples) + len(self.no_aspect)
        return {
            "sentences": len(self.sentences),
            "aspects": sum(len(example.aspects) for example in self.examples),
            **({"opinion_free": free} if free else {}),
            "dropped": self.dropped,
            **({"notes": self.notes} if self.notes else {}),
        }


def load(
    source: Source,
    role: str,
    config: Config,
    schema: Schema | None = None,
    *,
    tokenizer: Tokenizer | None = None,
    opinion_free: bool | None = None,
) -> Selection:
    """What the model can use of `source`. A `schema` gives the categories and tokenizer.

    `opinion_free` overrides what the settings say about sentences without an opinion.
    """
    architecture, settings = config.architecture, config.settings
    if opinion_free is None:
        opinion_free = keeps_opinion_free(settings)
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"the tokenizer must be a function of the text, not {tokenizer!r}")
    if isinstance(source, str | os.PathLike) or is_frame(source):
        source = Reader(cast(PathLike, source))
    notes, layout = {}, ""
    if isinstance(source, Reader):
        reader = replace(source, task=source.task or architecture.task.name)
        name, sentences = str(reader), reader.grouped()
        notes, layout = reader.notes, f"; it was read as {reader.layout}"
    else:
        name, sentences = f"the {role} data", list(source)
        if not all(isinstance(sentence, Sentence) for sentence in sentences):
            raise InputError(f"{name} must be a path, a data frame, or a list of absa.Sentence")
    check_kind(sentences, name, architecture)
    examples, dropped = select(
        sentences,
        architecture.task,
        binary=settings.binary,
        whole_sentences=settings.drop == "sentences",
        detection=architecture.detects,
        opinion_free=opinion_free and architecture.detects,
        known=lambda category: schema is None or schema.knows(category),
        tokenizer=schema.tokenizer if schema else tokenizer,
    )
    if not any(example.aspects for example in examples):
        raise InputError(
            f"{name} has no usable aspects: {listed(dropped) or 'it is empty'}{layout}"
        )
    no_aspect = []
    if architecture.tags:
        used = {id(example.sentence) for example in examples}
        no_aspect = [each for each in sentences if id(each) not in used and each.text.strip()]
        del dropped["sentences without a term"]
    return Selection(examples, dict(dropped), notes, no_aspect)


def keeps_opinion_free(settings: Settings) -> bool:
    """Dropping whole sentences is the papers' protocol, which has none without an opinion."""
    return settings.opinion_free and settings.drop != "sentences"


def listed(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in dropped.items())


def check_kind(sentences: Sequence[Sentence], name: str, architecture: Architecture) -> None:
    """Refuse data whose aspects are all of the other task's kind."""
    found = [task for task in TASKS.values() if any(map(task.aspects, sentences))]
    if found and architecture.task not in found:
        raise InputError(
            f"{architecture.name} needs {architecture.task.plural}, but {name} has only "
            f"{found[0].plural}; models that fit: {names(lambda model: model.task in found)}"
        )
