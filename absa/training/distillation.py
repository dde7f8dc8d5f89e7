"""Distillation: a fast student learns a teacher's probabilities on unlabelled texts."""

import json
import os
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from absa.data.examples import SoftLabels
from absa.data.schema import Schema, collect_schema
from absa.data.tokens import words
from absa.distributed.torchrun import gathered, join, share_of
from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.serving import Precision
from absa.inference.streaming import chunks
from absa.inference.teaching import Teacher
from absa.io.files import PathLike
from absa.io.progress import Progress
from absa.models.architecture import Architecture
from absa.models.config import Config
from absa.models.corpus import Corpus, Parts, Sources, checksum
from absa.models.selection import Selection, Source
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.training.run import Run, carry_out

Texts = PathLike | Iterable[str | Sentence]

_CHUNK = 500  # sentences
_STAND_INS = 2_000  # the most texts that take the place of real labels, where there are none


def distil(
    teacher: Classifier | PathLike,
    texts: Texts,
    model: str | Architecture | None = None,
    train: Source | None = None,
    *,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: PathLike | None = None,
    precision: Precision = "float32",
    device: str | torch.device = "cpu",
    backend: str | None = None,
    progress: bool = False,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Classifier:
    """Trains a student on a teacher's probabilities over unlabelled texts, and on real labels.

    Args:
        teacher: Any classifier, or its saved folder. The student has its labels, categories and
            tokenizer.
        texts: Unlabelled sentences: a path, a `Reader`, or a list of strings or `Sentence`. Those
            that the labelled data also has are left out.
        model: The student, of the teacher's task. By default it is "m-can-2ro" or "tnet-att".
        train: Real labels, usually the teacher's own. Without them or `dev`, the dev scores only
            measure agreement with the teacher.
        dev: The data that chooses the epoch. By default, `train` is split as for the teacher.
        test: Data to score once, at the end.
        vectors: A file of word vectors. Without one, words start at random.
        precision: That of the teacher's large products. "int8" is faster on a CPU, and less exact.
        device: The torch device to train on.
        backend: The kernels to force: "auto", "native", "triton", "cuda" or "torch".
        progress: Whether to show progress on standard error.
        checkpoint: A folder that keeps each finished epoch. The same call goes on from there.
        **settings: Changes to the student's defaults, as for `train`.

    Returns:
        The trained student, with its `report`.

    Raises:
        InputError: A file or a setting cannot be used, or the student or the labels do not suit the
            teacher.

    Example:
        >>> teacher = absa.train("at-lstm", reviews, hidden_size=8, epochs=1)
        >>> texts = ["Cold soup", "Kind staff"]
        >>> student = absa.distil(teacher, texts, "at-lstm", reviews, hidden_size=4, epochs=1)
        >>> student.report.metrics["data"]["model-labelled"]["sentences"]
        2
    """
    device = join(device)
    if not isinstance(teacher, Classifier):
        teacher = Classifier.from_pretrained(teacher, device=device)
    sources = Distilled(Sources(train or (), dev, test, vectors), teacher, texts, precision)
    student = model or teacher.architecture.task.model
    start = partial(Run, student, settings, sources, device, backend, progress)
    return carry_out(start, checkpoint)


class Distilled(Sources):
    """The `real` sources, with what a teacher makes of the `texts` added to the training data."""

    def __init__(
        self, real: Sources, teacher: Classifier, texts: Texts, precision: Precision
    ) -> None:
        self.real = replace(real, tokenizer=teacher.schema.tokenizer)
        self.taught_by = teacher.config
        super().__init__(**vars(self.real))
        self.teacher, self.texts, self.precision = teacher, _distinct(texts), precision

    def read(self, config: Config, progress: Progress) -> tuple[Schema, Parts]:
        known, student = self.teacher.schema, config.architecture
        if config.settings.binary and "neutral" in known.labels:
            raise InputError("the teacher gives the label neutral, so its student cannot be binary")
        labelled = replace(self.real, train=self.train or self._stand_ins(config, progress))
        schema, parts = labelled.read(config, progress)
        _check_known(schema, known)
        used = {sentence.text.strip() for part in parts.values() for sentence in part.sentences}
        train = parts["train"]
        if not (texts := [each for each in self.texts if each.text.strip() not in used]):
            raise InputError("the labelled data already has every one of the texts; give others")

        soft = self._ask(texts, self._known_terms(train), progress)
        if not (student.finds and self.teacher.architecture.finds):
            soft = [each for each in soft if each.sentence.aspects]
        examples = [example for each in soft for example in each.examples]
        if not any(example.aspects for example in examples):
            raise InputError("the teacher finds no aspect in the texts, so they teach nothing")
        no_aspect = [each.sentence for each in soft if not each.examples]
        dropped = +Counter({"texts that the labelled data has": len(self.texts) - len(texts)})
        parts["train"] = replace(train, soft=soft)
        parts["model-labelled"] = Selection(examples, dict(dropped), no_aspect=no_aspect)
        examples, no_aspect = [*train.examples, *examples], [*train.no_aspect, *no_aspect]
        schema = collect_schema(examples, [], student.task, self.tokenizer, no_aspect)
        return replace(schema, labels=known.labels, categories=known.categories), parts

    def identity(self, corpus: Corpus) -> dict[str, Any]:
        """It names the teacher, and not its answers, whose last bits vary with the kernels."""
        real = [corpus.parts[role] for role in ("train", "dev") if self.train or vars(self)[role]]
        read = [
            [each.text, each.overlaps, *((a.category, a.span, a.label) for a in each.aspects)]
            for each in chain(self.texts, *(part.sentences for part in real))
        ]
        blend = [self.teacher.blend.weights] if self.teacher.blend else []
        weights = [*self.teacher.module.state_dict().values(), *blend]
        return corpus.identity() | {
            "data checksum": checksum([np.bytes_(json.dumps([read, corpus.schema.words]))]),
            "teacher checksum": checksum(each.float().cpu().numpy() for each in weights),
            "precision": self.precision,
        }

    def describe(self) -> dict[str, Any]:
        name, encoder = self.teacher.architecture.name, self.teacher.settings.get("encoder")
        return {"teacher": {"model": name, "encoder": encoder, "precision": self.precision}}

    def remedies(self, config: Config) -> list[str]:
        return ["check that its teacher does", "give it more texts, --vectors or more --epochs"]

    def _stand_ins(self, config: Config, progress: Progress) -> list[Sentence]:
        """Some of the texts with the teacher's likeliest labels, in place of real ones."""
        if config.architecture.finds and not self.teacher.architecture.finds:
            raise InputError(
                "the teacher finds no aspects, so only real labels can teach the student that; "
                "give --train (train=)"
            )
        progress.warn("there are no real labels to learn from; give them with --train")
        count = min(max(len(self.texts) // 2, 1), _STAND_INS)
        texts = random.Random(config.settings.seed).sample(self.texts, count)
        sentences = [each.sentence for each in self._ask(texts, [], progress)]
        if not any(sentence.aspects for sentence in sentences):
            raise InputError("the teacher finds no aspect in the texts; give --train (train=)")
        return sentences

    def _known_terms(self, train: Selection) -> list[str]:
        """The real terms, which a teacher that finds none looks for."""
        model = self.teacher.architecture
        found = (model.task.locate(a, e.sentence.text) for e in train.examples for a in e.aspects)
        terms = {name for name, span in found if span and not model.tags}
        return sorted(term for term in terms if words(term, self.tokenizer))

    def _ask(self, texts: list[Sentence], known: list[str], progress: Progress) -> list[SoftLabels]:
        """Under torchrun, each process labels a run of the chunks."""
        teacher, every = Teacher(self.teacher, self.precision, known), list(chunks(texts, _CHUNK))
        own = every[share_of(len(every))]
        shown = progress.bar(own, len(own), "the teacher labels the texts")
        return gathered(each for chunk in shown for each in teacher.label(chunk))


def _distinct(texts: Texts) -> list[Sentence]:
    """Each text that is not blank, once."""
    if isinstance(texts, str | os.PathLike):
        texts = Reader(texts)
    name = str(texts) if isinstance(texts, Reader) else "the list of texts"
    found: dict[str, Sentence] = {}
    for item in texts.grouped() if isinstance(texts, Reader) else texts:
        if not isinstance(item, str | Sentence):
            raise InputError(f"texts are strings or absa.Sentence records, not {item!r:.60}")
        sentence = Sentence(item) if isinstance(item, str) else item
        if sentence.text.strip():
            found.setdefault(sentence.text, sentence)
    if not found:
        raise InputError(f"{name} has no text for the teacher to label")
    return list(found.values())


def _check_known(real: Schema, taught: Schema) -> None:
    """A teacher would tell the student that what it has never heard of does not occur."""
    unknown = [f"label {name!r}" for name in real.labels if name not in taught.labels]
    unknown += [f"category {name!r}" for name in real.categories if not taught.knows(name)]
    if unknown:
        raise InputError(
            f"the training data has the {unknown[0]}, which the teacher lacks; "
            "train the teacher on the same data"
        )
