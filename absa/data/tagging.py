"""Whole sentences with a tag for each token, from which a term model learns to find terms."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor, from_numpy

from absa.data.batches import Batch, TermBatch
from absa.data.datasets import Dataset, TermDataset, repeats_of, rows_at
from absa.data.examples import Example, SoftLabels
from absa.data.schema import Schema
from absa.data.tokens import Token, tokenize
from absa.readers.records import Sentence, Span

TAGS = OUTSIDE, BEGINS, CONTINUES = range(3)


@dataclass(frozen=True, kw_only=True)
class SentenceBatch(Batch):
    """A row is a whole sentence. In training it comes with its A terms, which `labels` are for."""

    tags: Tensor  # [N, 3] the probability of each tag, or zeros where the tag is unknown
    terms: TermBatch | None = None  # a row for each term
    owners: Tensor | None = None  # [A] the sentence of each term

    def to(self, device: torch.device | str) -> "SentenceBatch":
        moved = super().to(device)
        return moved if self.terms is None else replace(moved, terms=self.terms.to(device))


class SentenceDataset(Dataset[SentenceBatch]):
    """Each distinct text once. Its tokens are split without regard to its terms."""

    terms: TermDataset | None = None  # in training, batches bring along their rows of these
    members: list[list[int]]  # then the rows of `terms` that each sentence has

    def __init__(self, sentences: Iterable[Sentence], schema: Schema) -> None:
        spans: dict[str, set[Span]] = {}
        for sentence in sentences:
            spans.setdefault(sentence.text, set()).update(
                aspect.span for aspect in sentence.aspects if aspect.span
            )
        examples = [Example(Sentence(t), (), tokenize(t, own=schema.tokenizer)) for t in spans]
        super().__init__(examples, schema)
        self.rows = {text: row for row, text in enumerate(spans)}
        self.spans = [{_trimmed(text, span) for span in own} for text, own in spans.items()]
        tags = chain.from_iterable(map(_tags, (e.tokens for e in examples), self.spans))
        self.tags = np.eye(len(TAGS), dtype=np.float32)[list(tags)]

    def batch(self, rows: np.ndarray) -> SentenceBatch:
        tokens, fields = self._text(rows)
        fields["tags"] = from_numpy(self.tags[tokens])
        if self.terms is None:
            return SentenceBatch(**fields, labels=torch.empty(0, dtype=torch.int64))
        members = [self.members[row] for row in rows]
        own = np.array([*chain.from_iterable(members)] or [0])
        owners = [place for place, each in enumerate(members) for _ in each]
        terms = self.terms.batch(own)
        chances = rows_at(self.chances, own)
        if not owners:  # every weight needs a gradient, so a term stands in that teaches nothing
            unasked = None if terms.supervised is None else torch.zeros_like(terms.supervised)
            terms = replace(terms, labels=torch.tensor([-1]), supervised=unasked)
            owners, chances = [0], None
        return SentenceBatch(
            **fields, labels=terms.labels, chances=chances, terms=terms, owners=torch.tensor(owners)
        )


class TaggedTerms(TermDataset):
    """Term rows that know their whole `sentences`, and the `no_aspect` ones that gave no row."""

    def __init__(
        self, examples: Sequence[Example], no_aspect: Sequence[Sentence], schema: Schema
    ) -> None:
        super().__init__(examples, schema)
        self.sentences = SentenceDataset([*(e.sentence for e in examples), *no_aspect], schema)

    def for_training(self) -> SentenceDataset:
        whole = copy(self.sentences)
        whole.terms, whole.members = self, [[] for _ in whole.examples]
        for row, example in enumerate(self.examples):
            whole.members[whole.rows[example.sentence.text]].append(row)
        return whole

    def soften(self, soft: Sequence[SoftLabels]) -> None:
        sentences, is_real = self.sentences, np.ones(len(self.sentences), bool)
        tags = np.split(sentences.tags, sentences.starts[1:])  # views
        for each in soft:
            row = sentences.rows[each.sentence.text]
            tags[row][:] = 0 if each.finding is None else each.finding
            is_real[row] = False
        sentences.chances, sentences.repeats = self._chances(soft), repeats_of(is_real)

    def spans(self) -> list[tuple[int, Span]]:
        """For each row, its sentence and its term's offsets."""
        return [
            (self.sentences.rows[sentence.text], _trimmed(sentence.text, aspect.span))
            for sentence, (aspect,), _ in self.examples
            if aspect.span
        ]


def decode(data: SentenceDataset, logits: Tensor, cut: float = 0.0) -> list[list[Span]]:
    """Each sentence's terms, from `[N, 3]` logits. A term's tokens have log-odds over `cut`."""
    inside = logits[:, BEGINS:].logsumexp(1) - logits[:, OUTSIDE] > cut
    kinds = torch.where(logits[:, BEGINS] > logits[:, CONTINUES], BEGINS, CONTINUES)
    rows = np.split(kinds.where(inside, OUTSIDE).numpy(), data.starts[1:])
    return [_spans_of(e.tokens, tags.tolist()) for e, tags in zip(data.examples, rows, strict=True)]


def _spans_of(tokens: Sequence[Token], tags: Iterable[int]) -> list[Span]:
    """The terms that the tags mark. After a token outside, either other tag begins a term."""
    spans: list[Span] = []
    previous = OUTSIDE
    for token, tag in zip(tokens, tags, strict=False):  # a blank text has a tag and no token
        if tag == CONTINUES and previous != OUTSIDE:
            spans[-1] = spans[-1][0], token.end
        elif tag != OUTSIDE:
            spans.append((token.start, token.end))
        previous = tag
    return spans


def _tags(tokens: Sequence[Token], spans: Iterable[Span]) -> list[int]:
    """Where terms overlap, the one that starts first is tagged, and of those the longest."""
    tags = [OUTSIDE] * max(len(tokens), 1)
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        first = bisect_right(tokens, start, key=attrgetter("end"))
        inside = range(first, bisect_left(tokens, end, key=attrgetter("start")))
        if inside and tags[inside[0]] == OUTSIDE:
            tags[inside[0] : inside[-1] + 1] = [BEGINS] + [CONTINUES] * (len(inside) - 1)
    return tags


def _trimmed(text: str, span: Span) -> Span:
    """The span without white space at its ends."""
    term = text[slice(*span)]
    return span[1] - len(term.lstrip()), span[0] + len(term.rstrip())
