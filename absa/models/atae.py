"""ATAE-LSTM (Wang et al. 2016) as CAN uses it, with or without a penalty."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import ranges, starts_of
from absa.data.schema import Schema
from absa.models.can import PENALISED, PLAIN
from absa.models.frozen import WordTable
from absa.models.heads import CategoryAttention, Constraint, Polarity, TransformerCAN, constraint
from absa.models.layers import WordModel, fast_linear, initialise, rows_of
from absa.models.output import Output
from absa_kernels import FrozenLinear, FrozenRecurrence, attention_penalty, lstm_recurrence


class ATAE(WordModel):
    """The LSTM reads [word; category], so each aspect has its own copy of its sentence."""

    takes_padding, on_encoder = True, TransformerCAN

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
        super().__init__(vectors, schema, dropout, freeze_vectors)
        self.penalty = penalty
        self.categories = nn.Parameter(torch.empty(len(schema.categories), hidden_size))
        # The LSTM's input projection in its two halves, so that neither is repeated for a copy.
        self.word_gates = nn.Linear(self.words.width, 4 * hidden_size)
        self.category_gates = nn.Linear(hidden_size, 4 * hidden_size)
        self.weight_hh = nn.Parameter(torch.empty(1, 4 * hidden_size, hidden_size))
        self.attention = CategoryAttention(hidden_size)
        self.polarity = Polarity(hidden_size, len(schema.labels))
        initialise(self, init_range)
        self.categories.detach().mul_(category_range / init_range)

    def index(self, batch: CategoryBatch) -> dict[str, np.ndarray]:
        """The copies of the sentences lie end to end, with N' tokens in all."""
        owners, sizes = batch.host_owners, batch.host_lengths
        lengths = sizes[owners]
        tokens = ranges(starts_of(sizes)[owners], lengths)
        aspects = np.repeat(np.arange(len(owners)), lengths)
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        cells = np.zeros((batch.aspect_mask.shape[1], sizes.sum()), np.int64)
        cells[ranks[aspects], tokens] = 1 + np.arange(len(tokens))
        return {
            "lengths": lengths,  # [A]
            "last": lengths.cumsum() - 1,  # [A]
            "tokens": tokens,  # [N'] which each one copies
            "aspects": aspects,  # [N']
            "cells": cells,  # [K, N] the copy behind each attention weight, counted from 1
        }

    def forward(self, batch: CategoryBatch) -> Output:
        index = self.indexed(batch).indices
        layout: dict[str, Any] = batch.layout | {"lengths": index["lengths"]}
        categories = batch.categories.index_select(0, index["aspects"])
        read = getattr(self, "frozen", self.read)
        states = self.dropout(read(batch.words, index["tokens"], categories, **layout))
        ids = batch.categories[:, None]
        context, weights, _ = self.attention(self.categories, ids, states, **layout)
        logits = self.polarity(context.squeeze(1), states.index_select(0, index["last"]))

        # Ro compares a sentence's aspects, so their rows must come back together first.
        cells = index["cells"]
        alpha = F.pad(weights.squeeze(0), (1, 0)).index_select(0, cells.flatten()).view_as(cells)
        if (penalty := constraint(self.penalty, batch)) is None:
            return Output(logits, alpha)
        value = attention_penalty(alpha, penalty, query_mask=batch.aspect_mask, **batch.layout)
        return Output(logits, alpha, penalty=value)

    def read(self, ids: Tensor, tokens: Tensor, categories: Tensor, **layout: Any) -> Tensor:
        """The LSTM's states for the words `ids[tokens]`, each beside one of `categories`."""
        gates = rows_of(fast_linear(self.word_gates, self.embed(ids)), tokens)
        gates += rows_of(fast_linear(self.category_gates, self.categories), categories)
        return lstm_recurrence(gates.unsqueeze(1), self.weight_hh, **layout)[0]

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        self.frozen, self.penalty = AspectLSTM(self, dtype), None


class AspectLSTM(nn.Module):
    """`ATAE.read`, with one row of gates for each pair of a word and a category in the batch."""

    @torch.no_grad()
    def __init__(self, model: ATAE, dtype: torch.dtype) -> None:
        super().__init__()
        layer = FrozenLinear(model.word_gates.weight, model.word_gates.bias, dtype)
        self.word_gates = WordTable(model.words, layer)
        self.category_gates = model.category_gates(model.categories)
        self.recurrence = FrozenRecurrence(model.weight_hh[0], dtype)

    def forward(self, ids: Tensor, tokens: Tensor, categories: Tensor, **layout: Any) -> Tensor:
        count = len(self.category_gates)
        pairs, rows = (ids[tokens] * count + categories).unique(return_inverse=True)
        table = self.word_gates(pairs // count)
        table += self.category_gates.index_select(0, pairs % count)
        return self.recurrence(table, rows, layout["lengths"])


_RS, _RO = partial(ATAE, penalty="rs"), partial(ATAE, penalty="ro")
ARCHITECTURES = [
    PLAIN.model("atae-lstm", ATAE, "at-lstm whose LSTM also reads the category"),
    PENALISED.model("atae-can-rs", _RS, "atae-lstm with sparse attention"),
    PENALISED.model("atae-can-ro", _RO, "atae-lstm with orthogonal attention"),
]
