"""Transformation networks (Li et al. 2018), with their convolutional head or PSS's attention."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import TermBatch
from absa.data.schema import Schema
from absa.models.frozen import WordLSTM
from absa.models.heads import TransformerTerms
from absa.models.layers import WordModel, can_fuse, convolve, fast_linear, initialise, windows
from absa.models.output import Output
from absa.models.recipes import PSS_PAPER
from absa_kernels import LSTM, dot_attention, highway, ragged


class Transformation(nn.Module):
    """Two BiLSTMs, then layers with shared weights that rewrite each word in light of the term.

    `adaptive` gates the rewritten word against the old one; otherwise the two are added.
    """

    def __init__(
        self, width: int, hidden_size: int, layers: int, max_distance: int, adaptive: bool
    ) -> None:
        super().__init__()
        self.layers, self.max_distance = layers, max_distance
        self.sentence = LSTM(width, hidden_size, bidirectional=True)
        self.term = LSTM(width, hidden_size, bidirectional=True)
        size = 2 * hidden_size
        self.from_word = nn.Linear(size, size, bias=False)  # W [h; r] + b, in its two halves
        self.from_term = nn.Linear(size, size)
        self.gate = nn.Linear(size, size) if adaptive else None

    def forward(self, x: Tensor, term: Tensor, batch: TermBatch) -> tuple[Tensor, Tensor]:
        """The words [N, 2H], and the term's two final states [B, 2H]."""
        terms: dict[str, Any] = {"lengths": batch.term_lengths, "max_length": batch.max_term_length}
        h, _ = self.sentence(x, **batch.layout)
        t, (final, _) = self.term(term, **terms)
        proximity = (1 - batch.distances.to(h.dtype) / self.max_distance).clamp_(min=0)
        # r is a weighted mean of the term's few states, so they are projected in its place.
        projected, gate = fast_linear(self.from_term, t), self.gate
        for _ in range(self.layers):
            r = dot_attention(h, t, projected, query_lengths=batch.lengths, **terms).context
            if gate is None:
                h = proximity[:, None] * (h + (fast_linear(self.from_word, h) + r).relu_())
            elif can_fuse(self.from_word) and can_fuse(gate):
                h = highway(h, self.from_word.weight, r, gate.weight, gate.bias, proximity)
            else:
                h = proximity[:, None] * h.lerp((self.from_word(h) + r).tanh(), gate(h).sigmoid())
        return h, final.transpose(0, 1).flatten(1)


class TNet(WordModel):
    """With `filters` and `widths` the head is a convolution; without, attention (TNet-ATT)."""

    takes_padding, on_encoder = True, TransformerTerms

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        hidden_size: int,
        layers: int,
        max_distance: int,
        dropout: float,
        init_range: float,
        freeze_vectors: bool,
        filters: int = 0,
        widths: Sequence[int] = (),
        adaptive: bool = True,
    ) -> None:
        super().__init__(vectors, schema, dropout, freeze_vectors)
        self.widths = tuple(widths)
        self.body = Transformation(self.words.width, hidden_size, layers, max_distance, adaptive)
        self.convolutions = nn.ModuleList(nn.Linear(w * 2 * hidden_size, filters) for w in widths)
        features = len(widths) * filters if widths else 2 * hidden_size
        self.polarity = nn.Linear(features, len(schema.labels))
        initialise(self, init_range, zero_biases=True)

    def forward(self, batch: TermBatch) -> Output:
        h, query = self.body(self.embed(batch.words), self.embed(batch.term_words), batch)
        if self.widths:
            return Output(self.polarity(self.dropout(self._convolve(h, batch))))
        context, alpha, penalty = dot_attention(
            query.unsqueeze(1), h, h, mask=batch.visible, penalty=batch.supervision, **batch.layout
        )
        return Output(self.polarity(self.dropout(context.squeeze(1))), alpha, penalty=penalty)

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        lstms = self.body.sentence, self.body.term
        frozen: Any = *(WordLSTM(self.words, lstm, dtype) for lstm in lstms), nn.Identity()
        self.body.sentence, self.body.term, self.words = frozen

    def index(self, batch: TermBatch) -> dict[str, np.ndarray]:
        return windows(batch.host_lengths, self.widths)

    def _convolve(self, h: Tensor, batch: TermBatch) -> Tensor:
        index, longest = self.indexed(batch).indices, max(batch.max_length, *self.widths)
        features = []
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            convolved = convolve(convolution, h, index[f"windows {width}"])
            features.append(ragged.max(convolved, index[f"counts {width}"], max_length=longest))
        return torch.cat(features, dim=1).relu()  # ReLU commutes with the maximum


_TNET = PSS_PAPER.published(hidden_size=50, layers=2, max_distance=40, freeze_vectors=True)
_TNET = _TNET.tuned_to(learning_rate=0.005, averaging=0.99, dropout=0.6, init_range=0.05)
_CNN = _TNET.published(filters=50, widths=(3,))
ARCHITECTURES = [
    _CNN.model("tnet-lf", partial(TNet, adaptive=False), "tnet, ungated", attends=False),
    _CNN.model("tnet", TNet, "transformation network with a CNN head", attends=False),
    _TNET.published(entropy_threshold=4.0).model("tnet-att", TNet, "tnet with an attention head"),
]
