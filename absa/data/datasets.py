"""Examples encoded once into flat arrays, from which a batch is a few gathers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
from torch import Tensor, from_numpy

from absa.data.batches import Batch, CategoryBatch, TermBatch
from absa.data.examples import Example, SoftLabels
from absa.data.schema import MASK, UNKNOWN, Schema
from absa.data.tasks import CATEGORY, TERM
from absa.data.tokens import words_of
from absa.errors import InputError

BatchT = TypeVar("BatchT", bound=Batch, covariant=True)

_REAL_SHARE = 0.2  # an epoch has about this many real sentences for each model-labelled one


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return lengths.cumsum() - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, end to end."""
    return (starts - starts_of(lengths)).repeat(lengths) + np.arange(lengths.sum())


def _round_up(size: int, digits: int, least: int = 1) -> int:
    """To so many binary digits, in steps of at least `least`."""
    step = max(1 << max(size.bit_length() - digits, 0), least)
    return -(-size // step) * step


def _integers(values: Sequence[Any]) -> np.ndarray:
    return np.array(values, dtype=np.int64)


def rows_at(values: np.ndarray | None, rows: np.ndarray) -> Tensor | None:
    return None if values is None else from_numpy(values[rows])


def repeats_of(is_real: np.ndarray) -> np.ndarray:
    times = round(_REAL_SHARE * (~is_real).sum() / max(is_real.sum(), 1))
    return np.where(is_real, min(max(times, 1), 10), 1)


class Dataset(ABC, Generic[BatchT]):
    repeats: np.ndarray | int = 1  # how often each example comes in an epoch
    chances: np.ndarray | None = None  # [A, labels] to learn in place of `labels`
    is_rounded = False

    def __init__(self, examples: Sequence[Example], schema: Schema) -> None:
        self.examples = examples
        self.schema = schema
        # A blank text reads as one unknown word, so that models need no case for it.
        rows = [schema.word_ids(words_of(e.tokens)) or [UNKNOWN] for e in examples]
        self.words = np.fromiter(chain.from_iterable(rows), np.int64)
        self.lengths = _integers([len(row) for row in rows])
        self.starts = starts_of(self.lengths)
        ids: dict[str | None, int] = {label: i for i, label in enumerate(schema.labels)}
        self.labels = _integers([ids.get(a.label, -1) for e in examples for a in e.aspects])
        self.subwords = schema.encoder.read(examples) if schema.encoder else None

    def __len__(self) -> int:
        return len(self.examples)

    def batch_rows(self, size: int, seed: int | None = None) -> list[np.ndarray]:
        """An epoch's examples: in order, or shuffled by `seed`."""
        order = np.arange(len(self)).repeat(self.repeats)
        if seed is not None:
            np.random.default_rng(seed).shuffle(order)
        return [order[i : i + size] for i in range(0, len(order), size)]

    def batches(self, size: int, seed: int | None = None) -> Iterator[BatchT]:
        return (self.batch(rows) for rows in self.batch_rows(size, seed))

    @abstractmethod
    def batch(self, rows: np.ndarray) -> BatchT: ...

    def for_training(self) -> "Dataset":
        """The same data in the rows that a training batch is made of."""
        return self

    def rounded(self) -> "Dataset":
        """A copy whose batches have few sizes, so that the kernels' calls repeat and are replayed.

        Their tokens go on for a few percent past the last row, and their bounds are loose.
        """
        other = copy(self)
        other.is_rounded = True
        return other

    def soften(self, soft: Sequence[SoftLabels]) -> None:
        """Makes batches carry a teacher's probabilities. The last examples are those of `soft`."""
        real = len(self) - sum(len(each.examples) for each in soft)
        self.chances, self.repeats = self._chances(soft), repeats_of(np.arange(len(self)) < real)

    def _chances(self, soft: Sequence[SoftLabels]) -> np.ndarray:
        """A real label is certain."""
        taught = np.concatenate([each.chances for each in soft])
        real = self.labels[: len(self.labels) - len(taught), None] == np.arange(taught.shape[1])
        return np.concatenate([real, taught], dtype=np.float32)

    def _text(self, rows: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """The indices of the rows' tokens, and the batch fields that follow from them."""
        lengths = self.lengths[rows]
        tokens, longest = self._sized(ranges(self.starts[rows], lengths), lengths)
        return tokens, {
            "words": from_numpy(self.words[tokens]),
            "lengths": from_numpy(lengths),
            "max_length": longest,
            "host_lengths": lengths,
            "subwords": self.subwords and [self.subwords[row] for row in rows],
        }

    def _sized(self, tokens: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, int]:
        """The tokens of rows that have those lengths, with any padding, and a bound on them."""
        longest = int(lengths.max())
        if not self.is_rounded:
            return tokens, longest
        return np.resize(tokens, _round_up(len(tokens), 5, least=32)), _round_up(longest, 2)


def mentions(examples: Sequence[Example], schema: Schema) -> np.ndarray:
    """`[examples, C]` true for the categories of each sentence, whatever their labels."""
    mentioned = np.zeros((len(examples), len(schema.categories)), bool)
    for row, example in enumerate(examples):
        for aspect in example.sentence.aspects:
            if aspect.category and (id := schema.category_id(aspect.category)) is not None:
                mentioned[row, id] = True
    return mentioned


class CategoryDataset(Dataset[CategoryBatch]):
    mention_chances: np.ndarray | None = None

    def __init__(self, examples: Sequence[Example], schema: Schema) -> None:
        super().__init__(examples, schema)
        names = [str(aspect.category) for example in examples for aspect in example.aspects]
        known = {name: schema.category_id(name) for name in set(names)}
        self.categories = _integers([known[name] for name in names])
        self.counts = _integers([len(example.aspects) for example in examples])
        self.firsts = starts_of(self.counts)
        self.overlapping = np.array([example.sentence.overlaps for example in examples], bool)
        self.mentioned = mentions(examples, schema)

    def soften(self, soft: Sequence[SoftLabels]) -> None:
        real = len(self) - len(soft)
        self.chances, self.mention_chances = self._chances(soft), self.mentioned.astype(np.float32)
        for row, each in enumerate(soft, real):
            self.mention_chances[row] = -1 if each.finding is None else each.finding
        self.repeats = repeats_of(np.arange(len(self)) < real)

    def batch(self, rows: np.ndarray) -> CategoryBatch:
        counts = self.counts[rows]
        aspects = ranges(self.firsts[rows], counts)
        mask = np.arange(max(counts.max(), 1)) < counts[:, None]
        owners, ranks = map(np.ascontiguousarray, np.nonzero(mask))
        return CategoryBatch(
            **self._text(rows)[1],
            labels=from_numpy(self.labels[aspects]),
            categories=from_numpy(self.categories[aspects]),
            owners=from_numpy(owners),
            ranks=from_numpy(ranks),
            aspect_mask=from_numpy(mask),
            mentioned=from_numpy(self.mentioned[rows]),
            overlapping=from_numpy(self.overlapping[rows]),
            host_owners=owners,
            chances=rows_at(self.chances, aspects),
            mention_chances=rows_at(self.mention_chances, rows),
        )


class TermDataset(Dataset[TermBatch]):
    def __init__(self, examples: Sequence[Example], schema: Schema) -> None:
        super().__init__(examples, schema)
        terms = [self._term(example) for example in examples]
        self.term_lengths = _integers([len(term) for term in terms])
        first = np.repeat(_integers([term[0] for term in terms]), self.lengths)
        last = np.repeat(_integers([term[-1] for term in terms]), self.lengths)
        position = ranges(np.zeros_like(self.lengths), self.lengths)
        self.in_term = (first <= position) & (position <= last)
        self.distances = np.where(position < first, last - position, position - first)
        self.visible = np.ones(len(self.words), bool)
        self.supervision: dict[str, np.ndarray] = {}

    @staticmethod
    def _term(example: Example) -> list[int]:
        """The positions of the term's tokens."""
        span = example.aspects[0].span
        assert span is not None
        inside = [i for i, token in enumerate(example.tokens) if span[0] <= token.start < span[1]]
        if not inside:
            raise InputError(f"the term at {span} in {example.sentence.text!r} is invisible")
        return inside

    def hiding(self, hidden: np.ndarray, *, attendable: bool) -> "TermDataset":
        """A copy whose `hidden` tokens are `<mask>`, or else zero vectors that get no attention."""
        other = copy(self)
        other.words = np.where(hidden, MASK if attendable else UNKNOWN, self.words)
        other.visible = self.visible if attendable else ~hidden
        if self.subwords and (encoder := self.schema.encoder):
            rows = zip(self.subwords, np.split(hidden, self.starts[1:]), strict=True)
            other.subwords = [row.hiding(own, encoder.mask) for row, own in rows]
        return other

    def supervising(self, targets: np.ndarray, supervised: np.ndarray) -> "TermDataset":
        """A copy whose batches ask for attention `targets` on the `supervised` tokens."""
        other = copy(self)
        other.supervision = {"targets": targets, "supervised": supervised}
        return other

    def batch(self, rows: np.ndarray) -> TermBatch:
        tokens, fields = self._text(rows)
        fields |= {name: from_numpy(values[tokens]) for name, values in self.supervision.items()}
        in_term, term_lengths = self.in_term[tokens], self.term_lengths[rows]
        terms, longest = self._sized(tokens[in_term][: term_lengths.sum()], term_lengths)
        return TermBatch(
            **fields,
            labels=from_numpy(self.labels[rows]),
            chances=rows_at(self.chances, rows),
            term_words=from_numpy(self.words[terms]),
            term_lengths=from_numpy(term_lengths),
            max_term_length=longest,
            in_term=from_numpy(in_term),
            distances=from_numpy(self.distances[tokens]),
            visible=from_numpy(self.visible[tokens]),
        )


_DATASETS: dict[str, type[Dataset]] = {CATEGORY: CategoryDataset, TERM: TermDataset}


def encode(examples: Sequence[Example], schema: Schema, task: str) -> Dataset[Batch]:
    return _DATASETS[task](examples, schema)
