"""Encoders turn a batch's words into ragged states, one for each token, which a head then takes."""

from torch import Tensor, nn

from absa.data.batches import Batch
from absa.data.schema import Schema
from absa.models.layers import Dropout, WordVectors, read_words
from absa_kernels import LSTM


class LSTMEncoder(nn.Module):
    """Word vectors and a one-way LSTM, with dropout before and after it."""

    def __init__(
        self, vectors: Tensor, schema: Schema, size: int, dropout: float, freeze_vectors: bool
    ) -> None:
        super().__init__()
        self.words = WordVectors(vectors, 0 if freeze_vectors else schema.seen)
        self.dropout = Dropout(dropout)
        self.lstm = LSTM(self.words.width, size)

    def encode(self, batch: Batch) -> Tensor:
        """The states `[N, size]` of the batch's N tokens."""
        states, _ = self.lstm(read_words(self.words, self.dropout, batch.words), **batch.layout)
        return self.dropout(states)
