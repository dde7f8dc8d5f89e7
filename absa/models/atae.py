"""ATAE-LSTM (Wang et al. 2016) as CAN uses it, with or without a penalty."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import ranges, starts_of
from absa.data.schema import Schema
from absa.models.can import PENALISED, PLAIN, CategoryAttention, Constraint, Polarity, constraint
from absa.models.layers import Dropout, WordVectors, fast_linear, initialise, to_device_of
from absa.models.output import Output
from absa_kernels import attention_penalty, lstm_recurrence, ragged


class ATAE(nn.Module):
    """The LSTM reads [word; category], so each aspect has its own copy of its sentence."""

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        hidden_size: int,
        dropout: float,
        init_range: float,
        category_range: float,
        freeze_vectors: bool,
        penalty: Constraint = None,
    ) -> None:
        super().__init__()
        self.penalty = penalty
        self.words = WordVectors(vectors, 0 if freeze_vectors else schema.seen)
        self.categories = nn.Parameter(torch.empty(len(schema.categories), hidden_size))
        self.dropout = Dropout(dropout)
        # The LSTM's input projection in its two halves, so that neither is repeated for a copy.
        self.word_gates = nn.Linear(self.words.width, 4 * hidden_size)
        self.category_gates = nn.Linear(hidden_size, 4 * hidden_size)
        self.weight_hh = nn.Parameter(torch.empty(1, 4 * hidden_size, hidden_size))
        self.attention = CategoryAttention(hidden_size)
        self.polarity = Polarity(hidden_size, len(schema.labels))
        initialise(self, init_range)
        self.categories.detach().mul_(category_range / init_range)

    def forward(self, batch: CategoryBatch) -> Output:
        owners, sizes = batch.host_owners, batch.host_lengths
        tokens = to_device_of(ranges(starts_of(sizes)[owners], sizes[owners]), batch.words)  # [N']
        lengths = batch.lengths[batch.owners]  # [A]
        layout: dict[str, Any] = batch.layout | {"lengths": lengths}
        category_of, rank_of = ragged.expand(
            torch.stack([batch.categories, batch.ranks], 1), lengths, total=len(tokens)
        ).unbind(1)

        states = self.dropout(self.read(batch.words, tokens, category_of, **layout))  # [N', d]
        ids = batch.categories[:, None]
        context, weights, _ = self.attention(self.categories, ids, states, **layout)
        logits = self.polarity(context[:, 0], states.index_select(0, lengths.cumsum(0) - 1))

        # Ro compares a sentence's aspects, so their rows must come back together first.
        alpha = weights.new_zeros(batch.aspect_mask.shape[1], len(batch.words))
        alpha = alpha.index_put((rank_of, tokens), weights[0])
        if (penalty := constraint(self.penalty, batch)) is None:
            return Output(logits, alpha)
        value = attention_penalty(alpha, penalty, query_mask=batch.aspect_mask, **batch.layout)
        return Output(logits, alpha, penalty=value)

    def read(self, ids: Tensor, tokens: Tensor, categories: Tensor, **layout: Any) -> Tensor:
        """The LSTM's states for the words `ids[tokens]`, each beside one of `categories`."""
        gates = fast_linear(self.word_gates, self.dropout(self.words(ids))).index_select(0, tokens)
        gates += self.category_gates(self.categories).index_select(0, categories)
        return lstm_recurrence(gates[:, None], self.weight_hh, **layout)[0]


_RS, _RO = partial(ATAE, penalty="rs"), partial(ATAE, penalty="ro")
ARCHITECTURES = [
    PLAIN.model("atae-lstm", ATAE, "at-lstm whose LSTM also reads the category"),
    PENALISED.model("atae-can-rs", _RS, "atae-lstm with sparse attention"),
    PENALISED.model("atae-can-ro", _RO, "atae-lstm with orthogonal attention"),
]
