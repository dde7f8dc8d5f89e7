"""A model with everything that it takes to read text: what `train` returns and a folder holds."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from absa.data.batches import Batch
from absa.data.datasets import encode
from absa.data.schema import Schema
from absa.data.tokens import Tokenizer
from absa.distributed.torchrun import check_device
from absa.errors import InputError
from absa.evaluation.assessment import assess
from absa.evaluation.scoring import device_of
from absa.inference import saving
from absa.inference.prediction import Prediction, predict
from absa.inference.questions import Question
from absa.inference.saving import Report
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.selection import Source, check_kind, load
from absa.readers.records import Sentence
from absa.settings import Settings


class Classifier:
    """Made by `absa.train`, `absa.build` or `Classifier.from_pretrained`.

    `module` is the `nn.Module`, `schema` its words, categories and labels, and `report` what
    `train` found, or None.
    """

    def __init__(
        self, architecture: Architecture, settings: Settings, schema: Schema, module: nn.Module
    ) -> None:
        self.architecture = architecture
        self.schema = schema
        self.module = module
        self.report: Report | None = None
        self._settings = settings

    @property
    def settings(self) -> dict[str, Any]:
        return self.architecture.values(self._settings)

    def predict(
        self, sentences: Iterable[str | Sentence], *, aspects: str | Iterable[str] | None = None
    ) -> list[list[Prediction]]:
        """For each sentence, a prediction for each of its aspects of this model's kind.

        Where a sentence has none, a multi-task model finds its categories. `aspects` replaces
        them all: categories, "all" for every one, or for a term model the terms to look for.
        """
        if isinstance(sentences, str | Sentence | os.PathLike):
            raise InputError(
                "predict takes a list of sentences; put a single one in brackets, "
                "and open a file with absa.read"
            )
        given, question = list(sentences), Question(self.architecture, self.schema, aspects)
        if odd := [item for item in given if not isinstance(item, str | Sentence)]:
            raise InputError(f"predict takes strings or absa.Sentence records, not {odd[0]!r:.60}")
        whole = [Sentence(item) if isinstance(item, str) else item for item in given]
        if question.needs_aspects:
            check_kind(whole, "the input", self.architecture)
            if any(isinstance(item, str) for item in given):
                raise question.no_aspects_error("plain text", "aspects=")
        asked = list(map(question.apply, whole))
        for aspect in (aspect for sentence in asked for aspect in sentence.aspects):
            if not question.knows(aspect):
                raise question.unknown_category_error(aspect.category)
        return predict(self.module, self.architecture, self.schema, asked)

    def evaluate(self, data: Source) -> dict[str, Any]:
        """Scores on labelled data: overall, by label, by category, and by aspects in a sentence."""
        selection = load(data, "given", self.architecture, self._settings, self.schema)
        task = self.architecture.task
        encoded = encode(selection.examples, self.schema, task)
        return selection.summary() | assess(self.module, encoded, task)

    def batches(self, data: Source, *, seed: int | None = None) -> Iterator[Batch]:
        """One pass over labelled data on the module's device: in order, or shuffled by `seed`."""
        examples = load(data, "given", self.architecture, self._settings, self.schema).examples
        encoded = encode(examples, self.schema, self.architecture.task)
        batches = encoded.batches(self._settings.batch_size, seed)
        return (batch.to(device_of(self.module)) for batch in batches)

    def save_pretrained(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the model and its report to a folder, atomically, leaving other files alone."""
        model = saving.Saved(self.architecture, self._settings, self.schema, self.module)
        saving.save(Path(path), model, self.report, overwrite)

    @classmethod
    def from_pretrained(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "cpu",
        architecture: Architecture | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> "Classifier":
        """Open a saved folder. No code is saved: give your own `architecture` or `tokenizer`."""
        classifier = cls(*saving.load(Path(path), architecture, tokenizer))
        classifier.module.to(check_device(device))
        return classifier
