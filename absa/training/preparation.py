"""From files or sentences to what one model trains on, with every check that can come first."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from absa.data.examples import Example, select
from absa.data.schema import Schema
from absa.data.tokens import Tokenizer
from absa.errors import InputError
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.registry import names
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.settings import Settings
from absa_kernels import dot_attention, use_backend

Source = PathLike | Iterable[Sentence]

_KINDS = {"category": "aspect categories", "term": "aspect terms"}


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
        reader = replace(source, task=source.task or architecture.task)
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
        known=lambda category: schema is None or schema.category_id(category) is not None,
        tokenizer=schema.tokenizer if schema else tokenizer,
    )
    if not any(example.aspects for example in examples):
        raise InputError(
            f"{name} has no usable aspects: {listed(dropped) or 'it is empty'}{layout}"
        )
    return Selection(examples, dict(dropped), notes)


def listed(dropped: dict[str, int]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in dropped.items())


def check_kind(sentences: Iterable[Sentence], name: str, architecture: Architecture) -> None:
    """Refuse data whose aspects are all of the other task's kind."""
    aspects = [aspect for sentence in sentences for aspect in sentence.aspects]
    if aspects and not any(aspect.suits(architecture.task) for aspect in aspects):
        (other,) = _KINDS.keys() - {architecture.task}
        raise InputError(
            f"{architecture.name} needs {_KINDS[architecture.task]}, but {name} has only "
            f"{_KINDS[other]}; models that fit: {names(lambda model: model.task == other)}"
        )


def check_pss(architecture: Architecture, mode: str | None) -> None:
    def fits(model: Architecture) -> bool:
        return model.task == "term" and (model.attends or mode == "kt")

    if mode and not fits(architecture):
        needs = "a term model" if mode == "kt" else "a term model with attention"
        raise InputError(
            f"pss {mode} needs {needs}, which {architecture.name} is not; "
            f"models that fit: {names(fits)}"
        )


def check_device(name: str | torch.device, backend: str | None = None) -> torch.device:
    """The device, once an op has run on it through `backend`."""
    try:
        probe = torch.zeros(1, 1, 1, device=name)
        probe.item()
    except Exception as error:  # torch raises five kinds, by device
        reason = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"cannot use the device {str(name)!r}: {reason}") from None
    try:
        with use_backend(backend):
            dot_attention(probe, probe, probe)
    except (RuntimeError, ValueError) as error:
        raise InputError(" ".join(str(error).split())) from None
    return probe.device
