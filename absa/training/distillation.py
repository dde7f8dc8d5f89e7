"""Distillation: a fast student learns a teacher's probabilities on unlabelled texts."""

import os
import random
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from absa.data.datasets import Dataset
from absa.data.lessons import Lesson, TaughtCategories, TaughtTerms, taught_sentences
from absa.data.schema import Schema, collect_schema
from absa.data.tokens import words
from absa.distributed.torchrun import from_all, join, place
from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.saving import Report
from absa.inference.serving import Precision
from absa.inference.streaming import chunks
from absa.inference.teaching import Teacher
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.registry import names
from absa.models.selection import Selection, Source, reads_sentences
from absa.models.variants import varied
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.settings import Settings
from absa.training.checkpoint import claimed
from absa.training.run import MODEL_LABELLED, Run, Sources

Texts = PathLike | Iterable[str | Sentence]

# With so many rows a student needs few epochs, and little to keep it from learning them by heart.
_STUDENT: dict[str, Any] = {"epochs": 20, "patience": 3, "batch_size": 64, "dropout": 0.3}
_STUDENT |= {"penalty_weight": 0.01, "warmup": 1, "select": "both", "blend": False}
_SPLIT = ("seed", "dev_fraction", "binary", "drop")  # these decide which sentences are held out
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
    with nullcontext() if checkpoint is None else claimed(Path(checkpoint)):
        sources = Sources(train or (), dev, test, vectors)
        how = device, backend, progress, checkpoint
        run = Distillation(teacher, texts, precision, model, settings, sources, *how)
        student = run.fit()
    return run.reported(student)


class Distillation(Run):
    """A run whose training data also has what a teacher makes of the `texts`."""

    def __init__(
        self,
        teacher: Classifier | PathLike,
        texts: Texts,
        precision: Precision,
        model: str | Architecture | None,
        changes: dict[str, Any],
        sources: Sources,
        device: str | torch.device,
        *how: Any,
    ) -> None:
        if not isinstance(teacher, Classifier):
            teacher = Classifier.from_pretrained(teacher, device=device)
        self._teacher, self._precision, self._texts = teacher, precision, _distinct(texts)
        student, changes = _student(teacher, model, changes, sources)
        sources = sources._replace(tokenizer=teacher.schema.tokenizer)
        super().__init__(student, changes, sources, device, *how)

    def fit(self, **pss_settings: Any) -> Classifier:
        student = super().fit(**pss_settings)
        assert student.report is not None
        encoder = self._teacher.settings.get("encoder")
        teacher = {"model": self._teacher.architecture.name, "encoder": encoder}
        student.report.metrics["teacher"] = teacher | {"precision": self._precision}
        return student

    def advice(self, report: Report) -> str | None:
        return super().advice(report) and (
            "the student does not beat the baselines; check that its teacher does, "
            "and give it more texts, --vectors or more --epochs"
        )

    def _read(self, settings: Settings, sources: Sources) -> tuple[Schema, dict[str, Selection]]:
        taught = self._teacher.schema
        if settings.binary and "neutral" in taught.labels:
            raise InputError("the teacher gives the label neutral, so its student cannot be binary")
        if not sources.train:
            sources = sources._replace(train=self._stand_ins(settings.seed))
        schema, parts = super()._read(settings, sources)
        _check_known(schema, taught)
        real = [e.sentence for part in parts.values() for e in part.examples]
        used = {s.text.strip() for s in [*real, *(s for p in parts.values() for s in p.bare)]}
        texts = [sentence for sentence in self._texts if sentence.text.strip() not in used]
        if not texts:
            raise InputError("the labelled data already has every one of the texts; give others")
        lessons = self._ask(texts, self._known_terms(parts["train"]))
        finds = self.architecture.finds and self._teacher.architecture.finds
        self._lessons = [lesson for lesson in lessons if finds or lesson.sentence.aspects]
        examples = [example for lesson in self._lessons for example in lesson.examples]
        if not any(example.aspects for example in examples):
            raise InputError("the teacher finds no aspect in the texts, so they teach nothing")
        bare = [lesson.sentence for lesson in self._lessons if not lesson.examples]
        repeated = {"texts that the labelled data has": len(self._texts) - len(texts)}
        parts[MODEL_LABELLED] = Selection(
            examples, {k: n for k, n in repeated.items() if n}, bare=bare
        )
        train, task = parts["train"], self.architecture.task
        whole = collect_schema(
            [*train.examples, *examples], [], task, taught.tokenizer, [*train.bare, *bare]
        )
        return replace(whole, labels=taught.labels, categories=taught.categories), parts

    def _encode(self, role: str) -> Dataset:
        if role != "train":
            return super()._encode(role)
        real = self.parts[role]
        if reads_sentences(self.architecture, self.schema):
            return taught_sentences(real.examples, real.bare, self._lessons, self.schema)
        kind = TaughtTerms if self.architecture.task.has_spans else TaughtCategories
        return kind(real.examples, self._lessons, self.schema)

    def _stand_ins(self, seed: int) -> list[Sentence]:
        """Some of the texts with the teacher's likeliest labels, in place of real ones."""
        if self.architecture.finds and not self._teacher.architecture.finds:
            raise InputError(
                "the teacher finds no aspects, so only real labels can teach the student that; "
                "give --train (train=)"
            )
        self.progress.warn("there are no real labels to learn from; give them with --train")
        count = min(max(len(self._texts) // 2, 1), _STAND_INS)
        lessons = self._ask(random.Random(seed).sample(self._texts, count), [])
        if not any(lesson.sentence.aspects for lesson in lessons):
            raise InputError("the teacher finds no aspect in the texts; give --train (train=)")
        return [lesson.sentence for lesson in lessons]

    def _known_terms(self, train: Selection) -> list[str]:
        """The real terms, which a teacher that finds none looks for."""
        task = self.architecture.task
        if self._teacher.architecture.tags or not task.has_spans:
            return []
        terms = {task.locate(e.aspects[0], e.sentence.text)[0] for e in train.examples}
        return sorted(term for term in terms if words(term, self._teacher.schema.tokenizer))

    def _ask(self, texts: list[Sentence], known: list[str]) -> list[Lesson]:
        """Under torchrun, each process labels a run of the chunks."""
        teacher, (rank, size, _) = Teacher(self._teacher, self._precision, known), place()
        every = list(chunks(texts, _CHUNK))
        own = every[len(every) * rank // size : len(every) * (rank + 1) // size]
        shown = self.progress.bar(own, len(own), "the teacher labels the texts")
        lessons = [lesson for chunk in shown for lesson in teacher.lessons(chunk)]
        return [lesson for each in from_all(lessons) for lesson in each]


def _student(
    teacher: Classifier, model: str | Architecture | None, given: dict[str, Any], sources: Sources
) -> tuple[Architecture, dict[str, Any]]:
    """The student's model, and its settings: those `given`, then those that suit a student."""
    task = teacher.architecture.task
    model = model or ("tnet-att" if task.has_spans else "m-can-2ro")
    if (base := varied(model, {})[0]).task != task:
        raise InputError(
            f"the teacher classifies {task.plural}, and {base.name} does not; "
            f"students that fit: {names(lambda model: model.task == task)}"
        )
    student, given = varied(
        base, ({"find_terms": True} if teacher.architecture.tags else {}) | given
    )
    suited = {name: teacher.settings[name] for name in _SPLIT}
    if "encoder" not in student.defaults and given.get("recipe") != "paper":
        suited |= _STUDENT | {"freeze_vectors": sources.vectors is not None}
    applies = student.values(student.settings({}))
    return student, {name: value for name, value in suited.items() if name in applies} | given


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
