"""The memory network that PSS builds on (Tang et al. 2016; Wang et al. 2018)."""

from torch import Tensor, nn

from absa.data.batches import TermBatch
from absa.data.schema import Schema
from absa.models.layers import WordModel, fast_linear, initialise
from absa.models.output import Output
from absa.models.recipes import PSS_PAPER
from absa_kernels import dot_attention, ragged

KEYS, VALUES, TERMS = range(3)


class MemoryNetwork(WordModel):
    """Each hop is α = softmax(vᵀ M key) over the words outside the term, v ← Σ α value + v H."""

    takes_padding = True

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        layers: int,
        dropout: float,
        init_range: float,
        freeze_vectors: bool,
    ) -> None:
        super().__init__(vectors, schema, dropout, freeze_vectors, tables=3)
        self.hops = layers
        size = self.words.width
        self.match = nn.Linear(size, size, bias=False)  # M, applied to v: there are more keys
        self.carry = nn.Linear(size, size, bias=False)  # H
        self.polarity = nn.Linear(size, len(schema.labels))
        initialise(self, init_range, zero_biases=True)

    def forward(self, batch: TermBatch) -> Output:
        keys, values = self.embed(batch.words, KEYS), self.embed(batch.words, VALUES)
        term = self.embed(batch.term_words, TERMS)
        v = ragged.mean(term, batch.term_lengths, max_length=batch.max_term_length)
        outside = batch.visible & ~batch.in_term
        for _ in range(self.hops):
            context, alpha, penalty = dot_attention(
                fast_linear(self.match, v).unsqueeze(1),
                keys,
                values,
                mask=outside,
                penalty=batch.supervision,
                **batch.layout,
            )
            v = context.squeeze(1) + fast_linear(self.carry, v)
        return Output(self.polarity(self.dropout(v)), alpha, penalty=penalty)


ARCHITECTURES = [
    PSS_PAPER.published(layers=1, freeze_vectors=False, entropy_threshold=3.0)
    .tuned_to(learning_rate=0.0005, averaging=0.99, dropout=0.4, init_range=0.02)
    .tuned_to(layers=3, freeze_vectors=True)
    .model("mn", MemoryNetwork, "memory network")
]
