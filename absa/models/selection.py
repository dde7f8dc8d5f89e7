"""From a file or sentences to the examples that one model can use."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from absa.data.examples import Example, select
from absa.data.schema import Schema
from absa.data.tasks import TASKS
from absa.data.tokens import Tokenizer
from absa.errors import InputError
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.registry import names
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

    def summary(self) -> dict[str, Any]:
        return {
            "sentences": len({id(example.sentence) for example in self.examples}),
            "aspects": sum(len(example.aspects) for example in self.examples),
            "dropped": self.dropped,
            **({"notes": self.notes} if self.notes else {}),
        }


def load(
    source: Source,
    role: str,
    architecture: Architecture,
    settings: Settings,
    schema: Schema | None = None,
    *,
    tokenizer: Tokenizer | None = None,
) -> Selection:
    """What the model can use of `source`. A `schema` gives the categories and tokenizer."""
    if tokenizer is not None and not callable(tokenizer):
        raise InputError(f"the tokenizer must be a function of the text, not {tokenizer!r}")
    if isinstance(source, str | os.PathLike):
        source = Reader(source)
    notes, layout = {}, ""
    if isinstance(source, Reader):
        reader = replace(source, task=source.task or architecture.task.name)
        name, sentences = str(reader), reader.grouped()
        notes, layout = reader.notes, f"; it was read as {reader.layout}"
    else:
        name, sentences = f"the {role} data", list(source)
        if not all(isinstance(sentence, Sentence) for sentence in sentences):
            raise InputError(f"{name} must be a path, or a list of absa.Sentence")
    check_kind(sentences, name, architecture)
    examples, dropped = select(
        sentences,
        architecture.task,
        binary=settings.binary,
        whole_sentences=settings.drop == "sentences",
        detection=architecture.detects,
        known=lambda category: schema is None or schema.knows(category),
        tokenizer=schema.tokenizer if schema else tokenizer,
    )
    if not any(example.aspects for example in examples):
        raise InputError(
            f"{name} has no usable aspects: {listed(dropped) or 'it is empty'}{layout}"
        )
    return Selection(examples, dict(dropped), notes)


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
