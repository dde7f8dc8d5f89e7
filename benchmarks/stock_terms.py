"""The term models as a careful user writes them in stock PyTorch, with a copy of our weights.

Calling one gives the loss.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa import TermBatch
from absa.demo.stock import embedding, run_packed, stock_lstm
from absa_kernels import ragged
from benchmarks.stock_categories import convolutions, real_windows


class PaddedBatch(NamedTuple):
    words: Tensor  # [B, L]
    mask: Tensor
    in_term: Tensor
    distances: Tensor
    lengths: Tensor  # [B], on the CPU as packing wants
    term_words: Tensor  # [B, T]
    term_mask: Tensor
    term_lengths: Tensor
    labels: Tensor


def pad(batch: TermBatch) -> PaddedBatch:
    sentence = batch.words, batch.visible, batch.in_term, batch.distances
    term = batch.term_words, torch.ones_like(batch.term_words, dtype=torch.bool)
    fields = [ragged.pad(x, batch.lengths) for x in sentence] + [batch.lengths.cpu()]
    fields += [ragged.pad(x, batch.term_lengths) for x in term] + [batch.term_lengths.cpu()]
    return PaddedBatch._make([*fields, batch.labels])


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    return (query @ key.mT).masked_fill(~mask[:, None], -1e30).softmax(2) @ value


class MemoryNetwork(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.keys, self.values, self.terms = (embedding(ours.words, table) for table in range(3))
        self.match, self.carry, self.polarity = deepcopy([ours.match, ours.carry, ours.polarity])
        self.hops, self.dropout = ours.hops, nn.Dropout(ours.dropout.p)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        keys, values = self.dropout(self.keys(batch.words)), self.dropout(self.values(batch.words))
        v = self.dropout(self.terms(batch.term_words)).sum(1) / batch.term_mask.sum(1, True)
        outside = batch.mask & ~batch.in_term
        attends = outside.any(1, True)
        for _ in range(self.hops):
            context = _attend(self.match(v)[:, None], keys, values, outside).squeeze(1)
            v = context * attends + self.carry(v)
        return F.cross_entropy(self.polarity(self.dropout(v)), batch.labels)


class TNet(nn.Module):
    """Its LSTMs run both ways, so only packed input is right."""

    packed = True

    def __init__(self, ours: Any) -> None:
        super().__init__()
        body = ours.body
        self.layers, self.max_distance, self.widths = body.layers, body.max_distance, ours.widths
        self.words, self.dropout = embedding(ours.words), nn.Dropout(ours.dropout.p)
        self.sentence, self.term = stock_lstm(body.sentence), stock_lstm(body.term)
        self.from_word, self.from_term = deepcopy([body.from_word, body.from_term])
        self.gate, self.polarity = deepcopy([body.gate, ours.polarity])
        self.convolutions = convolutions(ours)

    def _states(self, lstm: nn.LSTM, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        if self.packed:
            return run_packed(lstm, x, lengths)
        states, (final, _) = lstm(x)
        return states, final

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        words, term = (self.dropout(self.words(ids)) for ids in (batch.words, batch.term_words))
        h, _ = self._states(self.sentence, words, batch.lengths)
        t, final = self._states(self.term, term, batch.term_lengths)
        proximity = ((1 - batch.distances / self.max_distance).clamp(min=0) * batch.mask)[..., None]
        projected = self.from_term(t)
        for _ in range(self.layers):
            u = self.from_word(h) + _attend(h, t, projected, batch.term_mask)
            if self.gate is None:
                h = proximity * (h + u.relu())
            else:
                h = proximity * torch.lerp(h, u.tanh(), self.gate(h).sigmoid())
        if self.widths:
            real = real_windows(batch.mask, self.widths[0], self.widths[0])
            features = (self.convolutions[0](h.mT).relu() * real).max(2).values
        else:
            features = _attend(final.transpose(0, 1).flatten(1)[:, None], h, h, batch.mask)[:, 0]
        return F.cross_entropy(self.polarity(self.dropout(features)), batch.labels)
