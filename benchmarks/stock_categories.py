"""The category models as a careful user writes them in stock PyTorch, with a copy of our weights.

Calling one gives the loss. M-CAN-2Ro is `absa.demo.stock`, which the demo needs too.
"""

from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from absa.demo.stock import Attention, PaddedBatch, orthogonal


def embedding(words: Any, table: int = 0) -> nn.Embedding:
    weight = words.tables[table] if words.trained else words.frozen
    return nn.Embedding.from_pretrained(weight.detach().clone(), not words.trained, padding_idx=0)


def stock_lstm(ours: Any) -> nn.LSTM:
    options = {"batch_first": True, "bidirectional": ours.bidirectional}
    lstm = nn.LSTM(ours.input_size, ours.hidden_size, **options)
    lstm.load_state_dict(ours.state_dict())
    return lstm


def run_packed(lstm: nn.LSTM, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    states, (final, _) = lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    return pad_packed_sequence(states, batch_first=True)[0], final


def polarity_loss(logits: Tensor, batch: PaddedBatch) -> Tensor:
    """From logits [B, K, labels]."""
    return F.cross_entropy(logits.mT, batch.labels, ignore_index=-1, reduction="sum") / len(logits)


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


def _attention(ours: Any) -> Attention:
    attention = Attention(len(ours.score))
    attention.load_state_dict(ours.state_dict())
    return attention


def _pooled(rows: Tensor, mentioned: Tensor) -> tuple[Tensor, Tensor]:
    """The rows with the mean of the unmentioned ones appended, and which of them count."""
    count = (1 - mentioned).sum(1, keepdim=True)
    mean = ((1 - mentioned) / count.clamp(min=1))[:, None] @ rows
    return torch.cat([rows, mean], 1), torch.cat([mentioned, count.clamp(max=1)], 1)


def _penalty(kind: str | None, rows: Tensor, real: Tensor, batch: PaddedBatch) -> Tensor | float:
    if kind == "ro":
        return orthogonal(rows, real, batch.overlapping).mean()
    return ((rows.square().sum(2) - 1).abs() * real).sum(1).mean() if kind else 0.0


class CAN(Recurrent):
    def __init__(self, ours: Any, packed: bool) -> None:
        super().__init__(ours, stock_lstm(ours.lstm), packed)
        self.kinds, self.multi_task = (ours.penalty, ours.detection_penalty), ours.multi_task
        self.categories, self.attention = deepcopy(ours.categories), _attention(ours.attention)
        if self.multi_task:
            self.detection_attention = _attention(ours.detection_attention)
            self.detection = deepcopy(ours.detection)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        states = self.states(self.dropout(self.words(batch.words)), batch.lengths)
        last = states[torch.arange(len(states)), batch.lengths - 1]
        alpha = self.attention(F.embedding(batch.categories, self.categories), states, batch.mask)
        loss = polarity_loss(self.polarity(alpha @ states, last[:, None]), batch)
        penalty = _penalty(self.kinds[0], alpha, (batch.labels >= 0).float(), batch)
        if self.multi_task:
            beta = self.detection_attention(self.categories[None], states, batch.mask)
            found = self.detection(beta @ states).squeeze(2)
            loss = loss + F.binary_cross_entropy_with_logits(found, batch.mentioned)
            if self.kinds[1]:
                penalty = penalty + _penalty(self.kinds[1], *_pooled(beta, batch.mentioned), batch)
        return loss + penalty_weight * penalty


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
        self.kind = ours.penalty
        self.categories, self.attention = deepcopy(ours.categories), _attention(ours.attention)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        real = batch.labels >= 0
        owners = real.nonzero()[:, 0]
        lengths = batch.lengths[owners.cpu()]
        words = self.dropout(self.words(batch.words)).index_select(0, owners)
        categories = F.embedding(batch.categories[real], self.categories)[:, None]
        states = self.states(
            torch.cat([words, categories.expand(-1, words.shape[1], -1)], 2), lengths
        )
        alpha = self.attention(categories, states, batch.mask[owners])
        last = states[torch.arange(len(states)), lengths - 1]
        logits = self.polarity((alpha @ states)[:, 0], last)
        loss = F.cross_entropy(logits, batch.labels[real], reduction="sum") / len(real)
        if not self.kind:
            return loss
        rows = alpha.new_zeros(*real.shape, alpha.shape[2]).index_put((real,), alpha[:, 0])
        return loss + penalty_weight * _penalty(self.kind, rows, real.float(), batch)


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
