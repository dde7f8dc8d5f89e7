"""Keeps the heads of a stock transformer layer apart, with `Orthogonal(across="heads")`.

The task is to say whether a sentence has the word 1. The layer learns it with the penalty or
without, but only with it do the heads read different words.
"""

import torch
from torch import nn

from absa_kernels import Orthogonal, penalised


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(16, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 32, dropout=0.0, batch_first=True)
        self.head = nn.Linear(32, 2)

    def forward(self, words):
        return self.head(self.layer(self.embedding(words), src_key_padding_mask=words == 0)[:, 0])


def train(weight):
    """The accuracy and the penalty for each word, on a last batch that is new like every other."""
    torch.manual_seed(0)
    model = Classifier()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(150):
        lengths = torch.randint(8, 13, (32,))
        words = torch.randint(1, 16, (32, 12)) * (torch.arange(12) < lengths[:, None])
        labels = (words == 1).any(1).long()

        with penalised(model, Orthogonal(across="heads")) as terms:
            logits = model(words)
        penalty = sum(terms).sum() / lengths.sum()

        optimiser.zero_grad()
        (nn.functional.cross_entropy(logits, labels) + weight * penalty).backward()
        optimiser.step()
    return (logits.argmax(1) == labels).float().mean().item(), penalty.item()


results = {weight: train(weight) for weight in (0.0, 0.3)}
for weight, (accuracy, penalty) in results.items():
    print(f"weight {weight}: accuracy {accuracy:.0%}, |M Mᵀ − I| {penalty:.2f}")
