"""Constrained attention networks (Hu et al. 2019). Equation numbers are the paper's."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.schema import Schema
from absa.models.layers import Dropout, WordVectors, initialise, through
from absa.models.output import Output
from absa_kernels import LSTM, Orthogonal, Sparse, additive_attention

Constraint = Literal["rs", "ro"] | None


def constraint(
    name: Constraint, batch: CategoryBatch, pooled: Tensor | None = None
) -> Sparse | Orthogonal | None:
    """Eq. 3 or Eq. 4. Ro gives way to Rs on sentences whose aspects overlap."""
    if name == "ro":
        return Orthogonal(overlapping=batch.overlapping, pooled=pooled)
    return Sparse(pooled=pooled) if name == "rs" else None


class CategoryAttention(nn.Module):
    """Eq. 1 and 2: softmax(zᵀ tanh(W₁ h + W₂ u)). W₂ meets each category once per batch."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.key = nn.Linear(size, size, bias=False)
        self.query = nn.Linear(size, size, bias=False)
        self.score = nn.Parameter(torch.empty(size))

    def forward(
        self, categories: Tensor, ids: Tensor | None, states: Tensor, **keywords: Any
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Attend for the categories `ids` [B, K] of each sentence, or for all of them."""
        queries = self.query(categories)
        queries = queries[None] if ids is None else nn.functional.embedding(ids, queries)
        keys = through(self.key, states)
        return additive_attention(queries, keys, states, self.score, **keywords)


class Polarity(nn.Module):
    """Eq. 5 and 6, from each aspect's attended state and its sentence's last state."""

    def __init__(self, size: int, labels: int) -> None:
        super().__init__()
        self.context = nn.Linear(size, size, bias=False)
        self.last = nn.Linear(size, size, bias=False)
        self.output = nn.Linear(size, labels)

    def forward(self, context: Tensor, last: Tensor) -> Tensor:
        return self.output(torch.tanh(self.context(context) + self.last(last)))


class CAN(nn.Module):
    """AT-LSTM, with any of category detection and a penalty on either task's attention."""

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        hidden_size: int,
        dropout: float,
        init_range: float,
        category_range: float,
        freeze_vectors: bool,
        penalty: Constraint = None,
        multi_task: bool = False,
        detection_penalty: Constraint = None,
    ) -> None:
        super().__init__()
        self.penalty, self.detection_penalty = penalty, detection_penalty
        self.words = WordVectors(vectors, 0 if freeze_vectors else schema.seen)
        self.categories = nn.Parameter(torch.empty(len(schema.categories), hidden_size))
        self.dropout = Dropout(dropout)
        self.lstm = LSTM(self.words.width, hidden_size)
        self.attention = CategoryAttention(hidden_size)
        self.polarity = Polarity(hidden_size, len(schema.labels))
        self.multi_task = multi_task
        if multi_task:
            self.detection_attention = CategoryAttention(hidden_size)
            self.detection = nn.Linear(hidden_size, 1)
        initialise(self, init_range)
        self.categories.detach().mul_(category_range / init_range)

    def forward(self, batch: CategoryBatch) -> Output:
        states, _ = self.lstm(self.dropout(self.words(batch.words)), **batch.layout)
        states = self.dropout(states)  # [N, d]

        slots = batch.owners, batch.ranks
        ids = batch.owners.new_zeros(batch.aspect_mask.shape).index_put_(slots, batch.categories)
        context, alpha, penalty = self.attention(
            self.categories,
            ids,
            states,
            query_mask=batch.aspect_mask,
            penalty=constraint(self.penalty, batch),
            **batch.layout,
        )
        last = states.index_select(0, batch.lengths.cumsum(0)[batch.owners] - 1)
        logits = self.polarity(context[slots], last)
        if not self.multi_task:
            return Output(logits, alpha, penalty=penalty)

        context, beta, detection_penalty = self.detection_attention(
            self.categories,
            None,
            states,
            penalty=constraint(self.detection_penalty, batch, pooled=~batch.mentioned),
            **batch.layout,
        )
        if detection_penalty is not None:
            penalty = detection_penalty if penalty is None else penalty + detection_penalty
        detection = self.detection(context).squeeze(2)  # Eq. 7 and 8
        return Output(logits, alpha, penalty=penalty, detection=detection, detection_attention=beta)
