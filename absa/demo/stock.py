"""CAN as a careful user writes it in stock PyTorch: the peer that we time ourselves against.

It is vectorised over padded batches, uses `nn.LSTM` and a fused optimiser, and keeps only the
training words in its table. It calls nothing of `absa_kernels`.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from absa.data.batches import CategoryBatch
from absa.models.can import CAN


class PaddedBatch(NamedTuple):
    words: Tensor  # [B, L]
    mask: Tensor  # [B, L]
    lengths: Tensor  # [B], on the CPU as packing wants
    categories: Tensor  # [B, K]
    labels: Tensor  # [B, K], -1 for padding
    mentioned: Tensor  # [B, C] float
    overlapping: Tensor  # [B]


def pad(batch: CategoryBatch) -> PaddedBatch:
    mask = torch.arange(batch.max_length, device=batch.words.device) < batch.lengths[:, None]

    def spread(values: Tensor, where: Tensor, fill: int) -> Tensor:
        return values.new_full(where.shape, fill).masked_scatter_(where, values)

    return PaddedBatch(
        spread(batch.words, mask, 0),
        mask,
        torch.from_numpy(batch.host_lengths),
        spread(batch.categories, batch.aspect_mask, 0),
        spread(batch.labels, batch.aspect_mask, -1),
        batch.mentioned.float(),
        batch.overlapping,
    )


def embedding(words: Any, table: int = 0) -> nn.Embedding:
    weight = words.tables[table] if words.trained else words.frozen
    return nn.Embedding.from_pretrained(weight.detach().clone(), not words.trained, padding_idx=0)


def stock_lstm(ours: Any) -> nn.LSTM:
    options = {"batch_first": True, "bidirectional": ours.bidirectional}
    lstm = nn.LSTM(ours.input_size, ours.hidden_size, **options).to(ours.weight_ih_l0)
    lstm.load_state_dict(ours.state_dict())
    return lstm


def run_packed(lstm: nn.LSTM, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    states, (final, _) = lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
    return pad_packed_sequence(states, batch_first=True)[0], final


def attend(layers: Any, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
    """Attention `[B, K, L]` from the linear layers of a `CategoryAttention`."""
    hidden = torch.tanh(layers.key(states)[:, None] + layers.query(queries)[:, :, None])
    return (hidden @ layers.score).masked_fill(~mask[:, None], -torch.inf).softmax(2)


def penalty(kind: str | None, rows: Tensor, real: Tensor, batch: PaddedBatch) -> Tensor | float:
    """The batch's mean of Rs or Ro over each sentence's `real` rows."""
    if kind != "ro":
        return ((rows.square().sum(2) - 1).abs() * real).sum(1).mean() if kind else 0.0
    rows = rows * real[:, :, None]
    error = rows @ rows.mT - torch.diag_embed(real)
    sparse = error.diagonal(dim1=1, dim2=2).abs().sum(1)
    orthogonal = torch.linalg.vector_norm(error, dim=(1, 2))
    return torch.where(batch.overlapping, sparse, orthogonal).mean()


def polarity_loss(logits: Tensor, batch: PaddedBatch) -> Tensor:
    """From logits `[B, K, labels]`."""
    return F.cross_entropy(logits.mT, batch.labels, ignore_index=-1, reduction="sum") / len(logits)


class StockCAN(nn.Module):
    """A copy of any of our CAN models. Calling it gives the loss.

    Padding follows the words and the LSTM runs one way, so it is right both padded and `packed`.
    """

    def __init__(self, ours: CAN, packed: bool = False) -> None:
        super().__init__()
        self.words, self.lstm, self.packed = embedding(ours.words), stock_lstm(ours.lstm), packed
        self.dropout = nn.Dropout(ours.dropout.p)
        self.kinds, self.multi_task = (ours.penalty, ours.detection_penalty), ours.multi_task
        self.divisor = len(ours.categories) if ours.divide_penalty else 1
        self.categories = deepcopy(ours.categories)
        self.attention, self.polarity = deepcopy((ours.attention, ours.polarity))
        if self.multi_task:
            self.detection_attention = deepcopy(ours.detection_attention)
            self.detection = deepcopy(ours.detection)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        x = self.dropout(self.words(batch.words))
        states, _ = run_packed(self.lstm, x, batch.lengths) if self.packed else self.lstm(x)
        states = self.dropout(states)
        last = states[torch.arange(len(states)), batch.lengths - 1]

        queries = F.embedding(batch.categories, self.categories)
        alpha = attend(self.attention, queries, states, batch.mask)
        loss = polarity_loss(self.polarity(alpha @ states, last[:, None]), batch)
        total = penalty(self.kinds[0], alpha, (batch.labels >= 0).float(), batch)
        if self.multi_task:
            beta = attend(self.detection_attention, self.categories[None], states, batch.mask)
            found = self.detection(beta @ states).squeeze(2)
            loss = loss + F.binary_cross_entropy_with_logits(found, batch.mentioned)
        if self.kinds[1]:  # its rows are the mentioned categories, and the mean of the others
            others = 1 - batch.mentioned
            count = others.sum(1, keepdim=True)
            rows = torch.cat([beta, (others / count.clamp(min=1))[:, None] @ beta], dim=1)
            real = torch.cat([batch.mentioned, count.clamp(max=1)], dim=1)
            total = total + penalty(self.kinds[1], rows, real, batch) / self.divisor
        return loss + penalty_weight * total


def optimiser(model: StockCAN, learning_rate: float) -> torch.optim.Optimizer:
    fused = model.categories.is_cpu or None
    return torch.optim.Adagrad(model.parameters(), learning_rate, fused=fused)


def step(
    model: nn.Module, batch: PaddedBatch, optimiser: torch.optim.Optimizer, penalty_weight: float
) -> Tensor:
    loss = model(batch, penalty_weight)
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.detach()
