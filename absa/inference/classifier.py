"""A model with everything that it takes to read text: what `train` returns and a folder holds."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from absa import migration
from absa.data.batches import Batch
from absa.data.tokens import Tokenizer
from absa.distributed.torchrun import check_device
from absa.errors import InputError
from absa.evaluation.assessment import assess
from absa.evaluation.scoring import device_of
from absa.inference import passages, saving, tables
from absa.inference.prediction import Prediction, predict_rows
from absa.inference.questions import Question
from absa.inference.serving import Precision, served
from absa.inference.streaming import Request, kept
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.selection import Source, check_kind, keeps_opinion_free, load
from absa.readers.records import Sentence

_REPAYS_SERVING = 100  # sentences; for fewer, packing the weights takes longer than it saves


class Classifier(saving.Saved):
    """A model with its vocabulary and settings. `train`, `build` and `from_pretrained` make one.

    Attributes:
        architecture: The model's `Architecture`.
        module: The network, an `nn.Module`.
        schema: Its words, categories and labels.
        report: What `train` found, as `metrics`, `predictions` and `mined`; otherwise None.

    Example:
        >>> classifier = absa.train("at-lstm", reviews, hidden_size=8, epochs=1)
        >>> classifier.architecture.name, classifier.settings["epochs"]
        ('at-lstm', 1)
    """

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the parts of the report that quote sentences."""
        report = self.report and replace(self.report, predictions=None, mined=None)
        return vars(self) | {"report": report}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migration.classifier(state))

    @property
    def settings(self) -> dict[str, Any]:
        """The value of each setting that has an effect on this model."""
        return self.config.values

    def predict(
        self,
        sentences: Iterable[str | Sentence] | Any,
        *,
        aspects: str | Iterable[str] | None = None,
        threshold: float | None = None,
        precision: Precision = "float32",
        split: bool | None = None,
        language: str = "en",
        keep: str | Iterable[str] = (),
    ) -> list[list[Prediction]] | Any:
        """Classifies each sentence's aspects. Where it names none, the model finds them if it can.

        Args:
            sentences: Strings, `Sentence` records, or a data frame of pandas, polars or pyarrow.
            aspects: What to classify in place of the sentences' own aspects: some categories, "all"
                for every category, or for a term model the terms to look for.
            threshold: The probability over which an aspect is found, in place of 0.5.
            precision: That of the large products. "int8" is faster on a CPU, and less exact.
            split: Whether to cut texts into sentences. By default those that name no aspect are
                cut, if the model finds their aspects and learnt from sentences.
            language: The one whose abbreviations the cutting knows.
            keep: Columns of a data frame to carry along.

        Returns:
            For each text, a list with a `Prediction` for each aspect of its sentences. A data frame
            gives one of its own kind, with the rows and columns of `absa predict`'s CSV file.

        Raises:
            InputError: A category is unknown, or the model has no way to tell what to classify.

        Example:
            >>> (found,) = absa.build("at-lstm", reviews).predict(["Cold soup"], aspects="all")
            >>> [prediction.aspect for prediction in found]
            ['food', 'service']
        """
        if isinstance(sentences, str | Sentence | os.PathLike):
            raise InputError(
                "predict takes a list of sentences; put a single one in brackets, "
                "and open a file with absa.read"
            )
        question = Question(self.architecture, self.schema, aspects, threshold)
        code = "en" if language == "en" else passages.language_code(language)
        request = Request(
            self, question, split, code, kept([keep] if isinstance(keep, str) else keep)
        )
        if reader := tables.reader_of(sentences, self.architecture.task):
            return tables.predict(replace(request, model=self._served(precision, question)), reader)
        if request.keep:
            raise InputError("keep needs a data frame")
        given = list(sentences)
        if odd := [item for item in given if not isinstance(item, str | Sentence)]:
            raise InputError(f"predict takes strings or absa.Sentence records, not {odd[0]!r:.60}")
        whole = [Sentence(item) if isinstance(item, str) else item for item in given]
        if question.needs_aspects:
            check_kind(whole, "the input", self.architecture)
            if any(isinstance(item, str) for item in given):
                raise question.no_aspects_error("plain text", "aspects=")
        texts = [list(map(question.apply, request.texts([each]))) for each in whole]
        asked = list(chain.from_iterable(texts))
        for aspect in (aspect for sentence in asked for aspect in sentence.aspects):
            if not question.knows(aspect):
                raise question.unknown_category_error(aspect.category)
        repays = precision != "float32" or len(asked) >= _REPAYS_SERVING
        model = self._served(precision, question) if repays else self
        found = iter(predict_rows(model, asked, question.cut, explained=True))
        return [
            [Prediction(**row) for rows, _ in islice(found, len(own)) for row in rows]
            for own in texts
        ]

    def _served(self, precision: Precision, question: Question) -> "Classifier":
        return replace(self, module=served(self.module, precision, question.cut))

    def evaluate(self, data: Source) -> dict[str, Any]:
        """Scores the model beside two baselines: overall, by label, by category and by sentence.

        Args:
            data: Labelled data: a path, a data frame, a `Reader` or a list of `Sentence`.

        Returns:
            What `absa evaluate --json` prints, with scores as fractions.

        Raises:
            InputError: The data has no usable aspect, or none of the model's labels.

        Example:
            >>> scores = absa.build("at-lstm", reviews).evaluate(reviews)
            >>> scores["aspects"], scores["labels"]["negative"]["aspects"]
            (6, 2)
        """
        selection = load(data, "given", self.config, self.schema, opinion_free=True)
        encoded = selection.encoded(self.architecture, self.schema)
        free = keeps_opinion_free(self.config.settings)
        summary = (selection if free else selection.opinionated()).summary()
        return summary | assess(self.whole, encoded, self.architecture.task, self.baseline, free)

    def batches(self, data: Source, *, seed: int | None = None) -> Iterator[Batch]:
        """Makes one pass over labelled data, for a training loop of your own.

        Args:
            data: A path, a `Reader` or a list of `Sentence`.
            seed: Shuffles the rows. Without it they come in order.

        Returns:
            A `CategoryBatch` or `TermBatch` for every `batch_size` rows, on the module's device.
            For a model that finds terms, a row is a whole sentence with its `tags` and `terms`.

        Raises:
            InputError: The data has no usable aspect.

        Example:
            >>> [len(batch) for batch in absa.build("mn", reviews, batch_size=4).batches(reviews)]
            [4, 2]
        """
        selection = load(data, "given", self.config, self.schema)
        encoded = selection.encoded(self.architecture, self.schema)
        if self.architecture.tags:
            encoded = encoded.for_training()
        batches = encoded.batches(self.config.settings.batch_size, seed)
        return (batch.to(device_of(self.module)) for batch in batches)

    def save_pretrained(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Saves the model and its report to a folder, atomically, leaving other files alone.

        Args:
            path: The folder, which is made if need be.
            overwrite: Whether to replace a model that is already there.

        Raises:
            InputError: The folder cannot be written, or holds a model and `overwrite` is false.

        Example:
            >>> absa.build("mn", reviews).save_pretrained("runs/mn")
        """
        saving.save(Path(path), self, overwrite)

    @classmethod
    def from_pretrained(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "cpu",
        architecture: Architecture | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> "Classifier":
        """Opens a saved folder.

        Args:
            path: The folder.
            device: The torch device to put the model on.
            architecture: The model's `Architecture`, if it is your own, since no code is saved.
            tokenizer: The tokenizer that it was trained with, if that was your own.

        Returns:
            The classifier, in evaluation mode and without a `report`.

        Raises:
            InputError: The folder is incomplete, damaged or from a newer release.

        Example:
            >>> absa.build("mn", reviews).save_pretrained("runs/mn")
            >>> absa.Classifier.from_pretrained("runs/mn").architecture.name
            'mn'
        """
        classifier = cls(**vars(saving.load(Path(path), architecture, tokenizer)))
        classifier.module.to(check_device(device))
        return classifier
