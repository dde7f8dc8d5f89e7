"""What a teacher said of unlabelled texts, joined with real labels into a student's data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import from_numpy

from absa.data.batches import CategoryBatch, TermBatch
from absa.data.datasets import CategoryDataset, TermDataset, ranges
from absa.data.examples import Example
from absa.data.schema import Schema
from absa.data.tagging import TaggedTerms
from absa.readers.records import Sentence

_REAL_SHARE = 0.2  # an epoch has about this many real sentences for each model-labelled one


class Lesson(NamedTuple):
    """One model-labelled text, with A aspects and N tokens."""

    sentence: Sentence  # with the likeliest aspects and labels
    examples: list[Example]
    chances: np.ndarray  # [A, labels]
    finding: np.ndarray | None  # the probabilities of categories [C] or tags [N, 3], if it has any


class TaughtCategories(CategoryDataset):
    """Real sentences, then model-labelled ones. Batches carry the probabilities to learn."""

    def __init__(self, real: Sequence[Example], lessons: Sequence[Lesson], schema: Schema) -> None:
        super().__init__(_joined(real, lessons), schema)
        self.chances = _chances(self.labels, lessons, schema)
        self.mention_chances = self.mentioned.astype(np.float32)
        for row, lesson in enumerate(lessons, len(real)):
            self.mention_chances[row] = -1 if lesson.finding is None else lesson.finding
        self.repeats = _repeats(np.arange(len(self)) < len(real))

    def batch(self, rows: np.ndarray) -> CategoryBatch:
        chances = from_numpy(self.chances[ranges(self.firsts[rows], self.counts[rows])])
        mentions = from_numpy(self.mention_chances[rows])
        return replace(super().batch(rows), chances=chances, mention_chances=mentions)


class TaughtTerms(TermDataset):
    """The same for a term model that reads a row for each term."""

    def __init__(self, real: Sequence[Example], lessons: Sequence[Lesson], schema: Schema) -> None:
        super().__init__(_joined(real, lessons), schema)
        self.chances = _chances(self.labels, lessons, schema)
        self.repeats = _repeats(np.arange(len(self)) < len(real))

    def batch(self, rows: np.ndarray) -> TermBatch:
        return replace(super().batch(rows), chances=from_numpy(self.chances[rows]))


def taught_sentences(
    real: Sequence[Example], bare: Sequence[Sentence], lessons: Sequence[Lesson], schema: Schema
) -> TaggedTerms:
    """The same for one that reads whole sentences. The real ones without a term are `bare`."""
    examples = _joined(real, lessons)
    data = TaggedTerms(examples, [*bare, *(lesson.sentence for lesson in lessons)], schema)
    sentences = data.sentences
    sentences.chances = _chances(data.labels, lessons, schema)
    is_real = np.ones(len(sentences), bool)
    for lesson in lessons:
        row = sentences.rows[lesson.sentence.text]
        tokens = slice(sentences.starts[row], sentences.starts[row] + sentences.lengths[row])
        sentences.tags[tokens] = 0 if lesson.finding is None else lesson.finding
        is_real[row] = False
    sentences.repeats = _repeats(is_real)
    return data


def _joined(real: Sequence[Example], lessons: Sequence[Lesson]) -> list[Example]:
    return [*real, *(example for lesson in lessons for example in lesson.examples)]


def _chances(labels: np.ndarray, lessons: Sequence[Lesson], schema: Schema) -> np.ndarray:
    """`[A, labels]`, where a real label is certain. The lessons' aspects are the last."""
    taught = np.concatenate([lesson.chances for lesson in lessons])
    real = labels[: len(labels) - len(taught), None] == np.arange(len(schema.labels))
    return np.concatenate([real, taught], dtype=np.float32)


def _repeats(is_real: np.ndarray) -> np.ndarray:
    times = round(_REAL_SHARE * (~is_real).sum() / max(is_real.sum(), 1))
    return np.where(is_real, min(max(times, 1), 10), 1)
