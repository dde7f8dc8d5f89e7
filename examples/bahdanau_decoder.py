"""A decoder with additive attention, written as a plain cell and fused by `Recurrent`.

It learns to write a sequence of digits backwards.
"""

import torch
import torch.nn.functional as F
from torch import nn

import absa_kernels

DIGITS, START, LENGTH, HIDDEN = 10, 10, 6, 32


class AttentionCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(DIGITS + 1, HIDDEN)
        self.query, self.key = nn.Linear(HIDDEN, HIDDEN), nn.Linear(HIDDEN, HIDDEN)
        self.score, self.gru = nn.Linear(HIDDEN, 1), nn.GRUCell(2 * HIDDEN, HIDDEN)

    def forward(self, previous, h, memory, mask):
        # The keys do not depend on the state, so they are computed once and not at every step.
        logits = self.score(torch.tanh(self.key(memory) + self.query(h)[:, None]))[..., 0]
        weights = logits.masked_fill(~mask, -torch.inf).softmax(1)
        context = (weights[:, None] @ memory)[:, 0]
        h = self.gru(torch.cat([self.embed(previous), context], 1), h)
        return (h, weights), h


class Reverser(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(DIGITS, HIDDEN)
        self.encoder = absa_kernels.GRU(HIDDEN, HIDDEN, batch_first=True)
        self.decoder = absa_kernels.Recurrent(AttentionCell(), batch_first=True)
        self.output = nn.Linear(HIDDEN, DIGITS)

    def forward(self, source, previous, lengths):
        memory, last = self.encoder(self.embed(source), lengths=lengths)
        mask = torch.arange(LENGTH) < lengths[:, None]
        (states, _), _ = self.decoder(previous, last[0], memory, mask, lengths=lengths)
        return self.output(states[mask])


def batch(size):
    source, lengths = torch.randint(DIGITS, (size, LENGTH)), torch.randint(2, LENGTH + 1, (size,))
    position = lengths[:, None] - 1 - torch.arange(LENGTH)
    target = source.gather(1, position.clamp(min=0))
    return (source, F.pad(target, (1, -1), value=START), lengths), target[position >= 0]


torch.manual_seed(0)
model = Reverser()
optimiser = torch.optim.Adam(model.parameters(), 2e-2)
for _ in range(300):
    inputs, target = batch(64)
    optimiser.zero_grad()
    F.cross_entropy(model(*inputs), target).backward()
    optimiser.step()

inputs, target = batch(500)
accuracy = (model(*inputs).argmax(1) == target).float().mean().item()
print(model.decoder.explain())
print(f"{accuracy:.1%} of the next digits are right")
