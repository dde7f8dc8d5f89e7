"""CAN's head and PSS's attention on a pretrained transformer."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch, TermBatch
from absa.data.schema import Schema
from absa.data.tagging import TAGS, SentenceBatch
from absa.models.can import CategoryHead, Constraint, Polarity
from absa.models.layers import rows_of
from absa.models.output import Output
from absa.models.tagging import with_tags
from absa.models.transformer import TransformerEncoder
from absa_kernels import dot_attention, ragged

_FARTHEST = 24  # words from a term, past which all distances count alike


class Detectors(nn.Module):
    """A linear detector for each category. With CAN's single one, few steps cannot part them."""

    def __init__(self, categories: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(categories, size))
        self.bias = nn.Parameter(torch.full((categories,), -1.5))

    def forward(self, context: Tensor) -> Tensor:
        """From `[B, C, size]` to `[B, C, 1]`."""
        return ((context * self.weight).sum(2) + self.bias)[..., None]


class UnorderedHead(CategoryHead):
    """A transformer's last state sums up nothing, so the mean and the category stand in for it."""

    def summarise(self, states: Tensor, batch: CategoryBatch) -> Tensor:
        mean = rows_of(ragged.mean(states, **batch.layout), batch.owners)
        return mean + rows_of(self.categories, batch.categories)


class TransformerCAN(nn.Module):
    """CAN with a transformer in place of its word vectors and LSTM."""

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        penalty: Constraint = None,
        multi_task: bool = False,
        detection_penalty: Constraint = None,
        **encoder: Any,
    ) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(schema.encoder, **encoder)
        size = self.encoder.width
        self.head = UnorderedHead(schema, size, penalty, multi_task, detection_penalty)
        self.head.initialise(init_range=(3 / size) ** 0.5, category_range=1.0)
        if multi_task:
            self.head.add_module("detection", Detectors(len(schema.categories), size))

    def forward(self, batch: CategoryBatch) -> Output:
        (states,) = self.encoder(batch)
        weight = len(self.head.categories) / 2  # each category counts half as much as an aspect
        return replace(self.head.classify(states, batch), detection_weight=weight)


class TransformerTerms(nn.Module):
    """Each term's mean state attends to its sentence, with a learnt bias for each distance."""

    def __init__(
        self, vectors: Tensor, schema: Schema, *, find_terms: bool, **encoder: Any
    ) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(schema.encoder, **encoder)
        size = self.encoder.width
        self.match = nn.Linear(size, size, bias=False)
        self.nearness = nn.Parameter(torch.linspace(0, -3, _FARTHEST + 1)[:, None])
        self.polarity = Polarity(size, len(schema.labels))
        self.tagger = nn.Linear(size, len(TAGS)) if find_terms else None

    def forward(self, batch: TermBatch | SentenceBatch) -> Output:
        if isinstance(batch, TermBatch):
            return self._classify(self.encoder(batch)[0], batch)
        if batch.terms is None:
            (states,), answer = self.encoder(batch), None
        else:
            states, rows = self.encoder(batch, batch.terms)
            answer = self._classify(rows, batch.terms)
        return with_tags(batch, self._tag(states, batch), answer)

    def _tag(self, states: Tensor, batch: SentenceBatch) -> Tensor | None:
        """Words of one piece have the same state, so only the first of them may begin a term."""
        if self.tagger is None:
            return None
        tags = self.tagger(states)
        joined = np.concatenate([row.joined() for row in batch.pieces or ()])
        inside = tags[:, 1:].logsumexp(1)
        continuing = torch.stack([tags[:, 0], inside - 10, inside], 1)
        return continuing.where(torch.from_numpy(joined).to(tags.device)[:, None], tags)

    def _classify(self, states: Tensor, batch: TermBatch) -> Output:
        term = ragged.mean(
            states[batch.in_term], batch.term_lengths, max_length=batch.max_term_length
        )
        context, alpha, penalty = dot_attention(
            self.match(term)[:, None],
            states,
            states,
            scale=self.encoder.width**-0.5,
            bias=rows_of(self.nearness, batch.distances.clamp(max=_FARTHEST)).T,
            mask=batch.visible,
            penalty=batch.supervision,
            **batch.layout,
        )
        return Output(self.polarity(context[:, 0], term), alpha, penalty=penalty)
