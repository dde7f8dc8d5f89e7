"""The category models as a careful user writes them in stock PyTorch, with a copy of our weights.

Calling one gives the loss. CAN is in `absa.demo.stock`, which the demo needs too.
"""

from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.demo.stock import (
    PaddedBatch,
    StockCAN,
    attend,
    embedding,
    penalty,
    polarity_loss,
    run_packed,
    stock_lstm,
)

CAN = StockCAN


class Recurrent(nn.Module):
    """Padding follows the words and the LSTM runs one way, so padded and packed are both right."""

    def __init__(self, ours: Any, lstm: nn.LSTM, packed: bool) -> None:
        super().__init__()
        self.words, self.lstm, self.packed = embedding(ours.words), lstm, packed
        self.dropout, self.polarity = nn.Dropout(ours.dropout.p), deepcopy(ours.polarity)

    def states(self, x: Tensor, lengths: Tensor) -> Tensor:
        states = run_packed(self.lstm, x, lengths)[0] if self.packed else self.lstm(x)[0]
        return self.dropout(states)


class MeanLSTM(Recurrent):
    def __init__(self, ours: Any, packed: bool) -> None:
        super().__init__(ours, stock_lstm(ours.lstm), packed)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        states = self.states(self.dropout(self.words(batch.words)), batch.lengths)
        mean = (batch.mask / batch.mask.sum(1, keepdim=True))[:, None] @ states
        return polarity_loss(self.polarity(mean).expand(-1, batch.labels.shape[1], -1), batch)


def find_aspects(labels: Tensor) -> tuple[Tensor, ...]:
    """The sentence and the slot of each real aspect."""
    return (labels >= 0).nonzero(as_tuple=True)


class ATAE(Recurrent):
    """One row for each real aspect, so that the LSTM runs on no padding aspect."""

    def __init__(self, ours: Any, packed: bool) -> None:
        word, category = ours.word_gates, ours.category_gates
        size = category.in_features
        lstm = nn.LSTM(word.in_features + size, size, batch_first=True)
        weights = torch.cat([word.weight, category.weight], 1), ours.weight_hh[0]
        tensors = *weights, word.bias, category.bias
        lstm.load_state_dict(dict(zip(lstm.state_dict(), tensors, strict=True)))
        super().__init__(ours, lstm, packed)
        self.kind, self.find_aspects = ours.penalty, find_aspects
        self.categories, self.attention = deepcopy(ours.categories), deepcopy(ours.attention)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        real = batch.labels >= 0
        owners, _ = aspects = self.find_aspects(batch.labels)
        lengths = batch.lengths[owners.to(batch.lengths.device)]
        words = self.dropout(self.words(batch.words)).index_select(0, owners)
        categories = F.embedding(batch.categories[aspects], self.categories)[:, None]
        states = self.states(
            torch.cat([words, categories.expand(-1, words.shape[1], -1)], 2), lengths
        )
        alpha = attend(self.attention, categories, states, batch.mask[owners])
        last = states[torch.arange(len(states)), lengths - 1]
        logits = self.polarity((alpha @ states)[:, 0], last)
        loss = F.cross_entropy(logits, batch.labels[aspects], reduction="sum") / len(real)
        if not self.kind:
            return loss
        rows = alpha.new_zeros(*real.shape, alpha.shape[2]).index_put(aspects, alpha[:, 0])
        return loss + penalty_weight * penalty(self.kind, rows, real.float(), batch)


def convolutions(ours: Any) -> nn.ModuleList:
    """Our linear layers over windows, as `nn.Conv1d`."""
    result = nn.ModuleList()
    for width, linear in zip(ours.widths, ours.convolutions, strict=True):
        weight = linear.weight.unflatten(1, (width, -1)).mT
        result.append(nn.Conv1d(weight.shape[1], len(weight), width))
        result[-1].load_state_dict({"weight": weight, "bias": linear.bias})
    return result


def real_windows(mask: Tensor, width: int, shortest: int) -> Tensor:
    """[B, 1, windows], for sentences that are filled up to `shortest` tokens."""
    counts = mask.sum(1).clamp(min=shortest) - width + 1
    return torch.arange(mask.shape[1] - width + 1, device=mask.device) < counts[:, None, None]


class GCAE(nn.Module):
    def __init__(self, ours: Any) -> None:
        super().__init__()
        self.words, self.categories = embedding(ours.words), deepcopy(ours.categories)
        self.widths, self.convolutions = ours.widths, convolutions(ours)
        self.gate, self.polarity = deepcopy(ours.gate), deepcopy(ours.polarity)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        x = self.words(batch.words).mT
        aspects = F.embedding(batch.categories, self.gate(self.categories))[..., None]
        features = []
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            content, gate = convolution(x)[:, None].chunk(2, dim=2)  # [B, 1, filters, windows]
            real = real_windows(batch.mask, width, max(self.widths))[:, None]
            gated = content.tanh() * (gate + aspects).relu()
            features.append(gated.masked_fill(~real, -torch.inf).max(3).values)
        return polarity_loss(self.polarity(torch.cat(features, 2)), batch)
