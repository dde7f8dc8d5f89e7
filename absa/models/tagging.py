"""Term models that also find terms, by tagging each token as outside, beginning or continuing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from absa.data.batches import TermBatch
from absa.data.schema import Schema
from absa.data.tagging import TAGS, SentenceBatch
from absa.errors import InputError
from absa.models.frozen import WordLSTM
from absa.models.layers import Part, WordModel
from absa.models.output import Output, penalty_of
from absa_kernels import LSTM

_HIDDEN_SIZE = 100


def with_tags(batch: SentenceBatch, tags: Tensor | None, terms: Output | None) -> Output:
    """The answer to whole sentences, from their tags and the answer to their terms."""
    if terms is None or batch.terms is None or batch.owners is None:
        return Output(batch.tags.new_empty(0, 0), tags=tags)
    if (penalty := penalty_of(terms, batch.terms)) is not None:
        penalty = penalty.new_zeros(len(batch)).index_add(0, batch.owners, penalty)
    return Output(terms.logits, penalty=penalty, tags=tags)


class Tagged(Part):
    """A term model beside a BiLSTM that tags whole sentences. They share only the word vectors."""

    frozen = False

    def __init__(
        self, vectors: Tensor, schema: Schema, *, network: Callable[..., nn.Module], **keywords: Any
    ) -> None:
        super().__init__()
        self.network: Any = network(vectors, schema, **keywords)
        if not isinstance(self.network, WordModel):
            raise InputError("find_terms needs a built-in term model, whose word vectors it shares")
        self.lstm: Any = LSTM(vectors.shape[1], _HIDDEN_SIZE, bidirectional=True)
        self.tagger = nn.Linear(2 * _HIDDEN_SIZE, len(TAGS))

    def forward(self, batch: TermBatch | SentenceBatch) -> Output:
        if isinstance(batch, TermBatch):
            return self.network(batch)
        words = batch.words if self.frozen else self.network.embed(batch.words)
        states, _ = self.lstm(words, **batch.layout)
        tags = self.tagger(self.network.dropout(states))
        return with_tags(batch, tags, self.network(batch.terms) if batch.terms else None)

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        self.lstm, self.frozen = WordLSTM(self.network.words, self.lstm, dtype), True
