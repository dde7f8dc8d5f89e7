"""Gated convolutions with aspect embeddings (Xue and Li 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.datasets import ranges, starts_of
from absa.data.schema import UNKNOWN, Schema, name_words
from absa.models.layers import WordModel, convolve, rows_of, windows
from absa.models.output import Output
from absa.models.recipes import CAN_PAPER
from absa_kernels import ragged


class GCAE(WordModel):
    """For each width, max over time of tanh(conv(X)) ⊙ ReLU(conv′(X) + V a + b)."""

    takes_padding = True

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
        super().__init__(vectors, schema, dropout, freeze_vectors)
        self.widths = tuple(widths)
        names = [schema.word_ids(name_words(name)) or [UNKNOWN] for name in schema.categories]
        self.categories = nn.Parameter(torch.stack([vectors[ids].mean(0) for ids in names]))
        size = self.words.width
        self.convolutions = nn.ModuleList(nn.Linear(w * size, 2 * filters) for w in widths)
        self.gate = nn.Linear(size, filters)
        self.polarity = nn.Linear(len(widths) * filters, len(schema.labels))

    def index(self, batch: CategoryBatch) -> dict[str, np.ndarray]:
        """The convolutions run once for a sentence, and each aspect gates a copy of the result."""
        found, owners = windows(batch.host_lengths, self.widths), batch.host_owners
        for width in self.widths:
            counts = found[f"counts {width}"]
            found[f"counts {width}"] = counts[owners]
            found[f"copies {width}"] = ranges(starts_of(counts)[owners], counts[owners])
            found[f"aspects {width}"] = np.repeat(np.arange(len(owners)), counts[owners])
        return found

    def forward(self, batch: CategoryBatch) -> Output:
        index, x = self.indexed(batch).indices, self.words(batch.words)
        aspects = rows_of(self.gate(self.categories), batch.categories)  # [A, filters]
        features, longest = [], max(batch.max_length, *self.widths)
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            convolved = convolve(convolution, x, index[f"windows {width}"])
            content, gate = rows_of(convolved, index[f"copies {width}"]).chunk(2, dim=1)
            gated = content.tanh() * (gate + rows_of(aspects, index[f"aspects {width}"])).relu()
            features.append(ragged.max(gated, index[f"counts {width}"], max_length=longest))
        return Output(self.polarity(self.dropout(torch.cat(features, dim=1))))


_RECIPES = CAN_PAPER.published(batch_size=32, filters=100, widths=(3, 4, 5), dropout=0.0)
ARCHITECTURES = [_RECIPES.model("gcae", GCAE, "convolutions gated by the category", attends=False)]
