"""Gated convolutions with aspect embeddings (Xue and Li 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import ranges, starts_of
from absa.data.schema import UNKNOWN, Schema, name_words
from absa.models.layers import Dropout, WordVectors, fast_linear, to_device_of, windows
from absa.models.output import Output
from absa.models.recipes import CAN_PAPER
from absa_kernels import ragged


class GCAE(nn.Module):
    """For each width, max over time of tanh(conv(X)) ⊙ ReLU(conv′(X) + V a + b)."""

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        filters: int,
        widths: Sequence[int],
        dropout: float,
        freeze_vectors: bool,
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.words = WordVectors(vectors, 0 if freeze_vectors else schema.seen)
        names = [schema.word_ids(name_words(name)) or [UNKNOWN] for name in schema.categories]
        self.categories = nn.Parameter(torch.stack([vectors[ids].mean(0) for ids in names]))
        size = self.words.width
        self.convolutions = nn.ModuleList(nn.Linear(w * size, 2 * filters) for w in widths)
        self.gate = nn.Linear(size, filters)
        self.dropout = Dropout(dropout)
        self.polarity = nn.Linear(len(widths) * filters, len(schema.labels))

    def forward(self, batch: CategoryBatch) -> Output:
        x = self.words(batch.words)
        aspects = self.gate(self.categories).index_select(0, batch.categories)  # [A, filters]
        features = []
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            # The convolutions run once per sentence; only the gate is per aspect.
            spans, counts = windows(x, batch.host_lengths, width, shortest=max(self.widths))
            content, gate = fast_linear(convolution, spans).chunk(2, dim=1)
            starts, counts = starts_of(counts)[batch.host_owners], counts[batch.host_owners]
            copies, lengths = to_device_of(ranges(starts, counts), x), to_device_of(counts, x)
            gate = gate.index_select(0, copies) + ragged.expand(aspects, lengths, total=len(copies))
            gated = content.tanh().index_select(0, copies) * gate.relu()
            features.append(ragged.max(gated, lengths, max_length=int(counts.max())))
        return Output(self.polarity(self.dropout(torch.cat(features, dim=1))))


_RECIPES = CAN_PAPER.published(batch_size=32, filters=100, widths=(3, 4, 5), dropout=0.0)
ARCHITECTURES = [_RECIPES.model("gcae", GCAE, "convolutions gated by the category", attends=False)]
