"""M-CAN-2Ro as a careful user writes it in stock PyTorch: the peer that we time ourselves against.

It is vectorised over padded batches, uses `nn.LSTM` and a fused optimiser, and keeps only the
training words in its table. It calls nothing of `absa_kernels`.
"""

from typing import NamedTuple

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


class Attention(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.key = nn.Linear(size, size, bias=False)
        self.query = nn.Linear(size, size, bias=False)
        self.score = nn.Parameter(torch.empty(size))

    def forward(self, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        logits = (
            torch.tanh(self.key(states)[:, None] + self.query(queries)[:, :, None]) @ self.score
        )
        return logits.masked_fill(~mask[:, None], -torch.inf).softmax(2)


def orthogonal(rows: Tensor, real: Tensor, overlapping: Tensor) -> Tensor:
    """Ro of each sentence's `real` rows, or Rs where it is `overlapping`."""
    rows = rows * real[:, :, None]
    error = rows @ rows.mT - torch.diag_embed(real)
    sparse = error.diagonal(dim1=1, dim2=2).abs().sum(1)
    return torch.where(overlapping, sparse, torch.linalg.vector_norm(error, dim=(1, 2)))


class StockCAN(nn.Module):
    """A copy of our M-CAN-2Ro's weights. Calling it gives the loss.

    Padding follows the words and the LSTM runs one way, so it is right both padded and `packed`.
    """

    def __init__(self, ours: CAN, *, packed: bool = False) -> None:
        super().__init__()
        count, size = ours.categories.shape
        self.packed = packed
        self.words = nn.Embedding(ours.words.trained, ours.words.width, padding_idx=0)
        self.categories = nn.Parameter(torch.empty(count, size))
        self.dropout = nn.Dropout(ours.dropout.p)
        self.lstm = nn.LSTM(ours.words.width, size, batch_first=True)
        self.attention, self.detection_attention = Attention(size), Attention(size)
        self.polarity = nn.ModuleDict(
            {
                "context": nn.Linear(size, size, bias=False),
                "last": nn.Linear(size, size, bias=False),
                "output": nn.Linear(size, ours.polarity.output.out_features),
            }
        )
        self.detection = nn.Linear(size, 1)
        state = ours.state_dict()
        state["words.weight"] = state.pop("words.tables.0")
        del state["words.frozen"]
        self.load_state_dict(state)
        self.to(ours.categories.device)

    def forward(self, batch: PaddedBatch, penalty_weight: float) -> Tensor:
        states = self.dropout(self._states(self.dropout(self.words(batch.words)), batch.lengths))
        last = states[torch.arange(len(states)), batch.lengths - 1]

        alpha = self.attention(F.embedding(batch.categories, self.categories), states, batch.mask)
        hidden = self.polarity["context"](alpha @ states) + self.polarity["last"](last)[:, None]
        logits = self.polarity["output"](torch.tanh(hidden))
        polarity = F.cross_entropy(logits.mT, batch.labels, ignore_index=-1, reduction="sum")

        beta = self.detection_attention(self.categories[None], states, batch.mask)
        found = self.detection(beta @ states).squeeze(2)
        detection = F.binary_cross_entropy_with_logits(found, batch.mentioned)

        others = 1 - batch.mentioned
        count = others.sum(1, keepdim=True)
        rows = torch.cat([beta, (others / count.clamp(min=1))[:, None] @ beta], dim=1)
        real = torch.cat([batch.mentioned, count.clamp(max=1)], dim=1)
        penalty = orthogonal(rows, real, batch.overlapping)
        penalty = penalty + orthogonal(alpha, (batch.labels >= 0).float(), batch.overlapping)
        return polarity / len(states) + detection + penalty_weight * penalty.mean()

    def _states(self, x: Tensor, lengths: Tensor) -> Tensor:
        if not self.packed:
            return self.lstm(x)[0]
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


def optimiser(model: StockCAN, learning_rate: float) -> torch.optim.Optimizer:
    fused = model.categories.is_cpu or None
    return torch.optim.Adagrad(model.parameters(), learning_rate, fused=fused)


def step(
    model: StockCAN, batch: PaddedBatch, optimiser: torch.optim.Optimizer, penalty_weight: float
) -> Tensor:
    loss = model(batch, penalty_weight)
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.detach()
