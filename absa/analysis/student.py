"""A small LSTM that learns to give the pretrained models' features, at a fiftieth of their cost.

It sees no label, so a head's held-out answers on its features measure its error too. In small
trials it cost 0.01 of complaint F1, and 89% to 98% of the intervals still held.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from absa.analysis import seeds
from absa.analysis.encoders import Encoders, Features
from absa.io.progress import Progress
from absa_kernels import LSTM

_HIDDEN = 128
_EPOCHS, _BATCH, _RATE = 8, 64, 4e-3
_ANSWERED = 256  # texts at once


class Student(nn.Module):
    """It starts from the embedder's own subwords and their vectors, which never change."""

    table: Tensor

    def __init__(self, teacher: Encoders) -> None:
        super().__init__()
        self.subwords = teacher.embedder.subwords
        table = teacher.embedder.model.get_input_embeddings().weight.detach()
        self.register_buffer("table", (table - table.mean(0)) / table.std())
        self.widths = [each.shape[1] for each in teacher.encode(["a"])[:2]]
        self.lstm = LSTM(table.shape[1], _HIDDEN, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.1)
        self.vectors = nn.Linear(2 * _HIDDEN + table.shape[1], sum(self.widths))
        self.sentiment = nn.Linear(2 * _HIDDEN, 1)
        self.scale = teacher.encode(seeds.COMPLAINTS).sentiment.abs().mean().item() + 1e-6

    def forward(self, texts: Sequence[list[int]]) -> Features:
        ids = nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
        lengths, words = torch.tensor(list(map(len, texts))), self.table[ids.to(self.table.device)]
        real = (torch.arange(ids.shape[1]) < lengths[:, None])[..., None].to(words.device)
        states, _ = self.lstm(self.dropout(words), lengths=lengths)
        mean = (torch.cat([states, words], 2) * real).sum(1) / real.sum(1)
        peak = states.masked_fill(~real, -1).amax(1)
        meaning, feeling = map(nn.functional.normalize, self.vectors(mean).split(self.widths, 1))
        return Features(meaning, feeling, self.scale * self.sentiment(self.dropout(peak))[:, 0])

    def learn(self, texts: Sequence[str], targets: Features, progress: Progress) -> None:
        ids, device = self.subwords(texts), self.table.device
        batches = [batch for _ in range(_EPOCHS) for batch in _batches(ids, _BATCH)]
        optimiser = torch.optim.AdamW(self.parameters(), _RATE, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _RATE, len(batches), pct_start=0.1
        )
        for batch in progress.steps(batches, "the student learns"):
            found = self([ids[at] for at in batch])
            wanted = Features(*(each[batch].to(device) for each in targets))
            loss = 2 * (found.vectors - wanted.vectors).square().sum(1).mean()
            loss += ((found.sentiment - wanted.sentiment) / self.scale).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        self.eval()

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Features:
        ids = self.subwords(texts)
        order = torch.tensor(list(map(len, ids))).argsort()
        found = [self([ids[at] for at in batch.tolist()]) for batch in order.split(_ANSWERED)]
        return Features(
            *(torch.cat(own).cpu()[order.argsort()] for own in zip(*found, strict=True))
        )


def _batches(texts: Sequence[list[int]], size: int) -> list[list[int]]:
    """The places of texts of about one length, in a random order."""
    lengths = torch.tensor(list(map(len, texts))) + 4 * torch.rand(len(texts))
    batches = lengths.argsort().split(size)
    return [batches[at].tolist() for at in torch.randperm(len(batches)).tolist()]
