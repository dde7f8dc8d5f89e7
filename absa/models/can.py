"""Constrained attention networks (Hu et al. 2019). Equation numbers are the paper's."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.schema import Schema
from absa.models.architecture import Architecture
from absa.models.encoders import LSTMEncoder
from absa.models.layers import fast_linear, initialise, rows_of
from absa.models.output import Output
from absa.models.recipes import CAN_LSTM, multi_task
from absa_kernels import Orthogonal, Sparse, additive_attention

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
        keys = fast_linear(self.key, states)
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


class CategoryHead(nn.Module):
    """CAN above its encoder: polarity, and optionally detection and a penalty on either attention.

    It takes states of width `size` from any encoder. A model either holds it as a submodule, or
    inherits from it and then from an encoder, whose arguments go in `encoder`. Inheriting keeps the
    weights' names flat, as saved models have them.
    """

    divide_penalty = False  # whether detection's penalty shares the 1/C of its loss in Eq. 9

    def __init__(
        self,
        schema: Schema,
        size: int,
        penalty: Constraint = None,
        multi_task: bool = False,
        detection_penalty: Constraint = None,
        encoder: Sequence[Any] = (),
    ) -> None:
        super().__init__(*encoder)
        self.penalty, self.detection_penalty = penalty, detection_penalty
        self.categories = nn.Parameter(torch.empty(len(schema.categories), size))
        self.attention = CategoryAttention(size)
        self.polarity = Polarity(size, len(schema.labels))
        self.multi_task = multi_task
        if multi_task:
            self.detection_attention = CategoryAttention(size)
            self.detection = nn.Linear(size, 1)

    def initialise(
        self, init_range: float, category_range: float, detection_range: float = 0.0
    ) -> None:
        """Draws the starting weights. Call it once the model is built."""
        initialise(self, init_range)
        self.categories.detach().mul_(category_range / init_range)
        if detection_range:
            initialise(self.detection_attention, detection_range)
            initialise(self.detection, detection_range)

    def classify(self, states: Tensor, batch: CategoryBatch) -> Output:
        """The answer to a batch whose N tokens have the `states` `[N, size]`."""
        output = self.classify_polarity(states, batch)
        if not self.multi_task:
            return output
        detection, beta, penalty = self.detect(states, batch)
        if output.penalty is not None:
            penalty = output.penalty if penalty is None else output.penalty + penalty
        logits, alpha = output.logits, output.attention
        return Output(logits, alpha, penalty=penalty, detection=detection, detection_attention=beta)

    def classify_polarity(self, states: Tensor, batch: CategoryBatch) -> Output:
        """The answer without detection."""
        rows, ranks = batch.aspect_mask.shape
        slots = batch.ranks.add(batch.owners, alpha=ranks)  # padding adds zero to the first
        ids = slots.new_zeros(rows * ranks).index_add_(0, slots, batch.categories).view(rows, ranks)
        context, alpha, penalty = self.attention(
            self.categories,
            ids,
            states,
            query_mask=batch.aspect_mask,
            penalty=constraint(self.penalty, batch),
            **batch.layout,
        )
        last = self.summarise(states, batch)
        logits = self.polarity(context.flatten(0, 1).index_select(0, slots), last)
        return Output(logits, alpha, penalty=penalty)

    def summarise(self, states: Tensor, batch: CategoryBatch) -> Tensor:
        """`[A, size]` what stands for each aspect's whole sentence: the last state."""
        return rows_of(states, batch.lengths.cumsum(0).sub_(1).index_select(0, batch.owners))

    def detect(self, states: Tensor, batch: CategoryBatch) -> tuple[Tensor, Tensor, Tensor | None]:
        """Eq. 7 and 8: each category's logit `[B, C]`, the attention `[C, N]` and its penalty."""
        context, beta, penalty = self.detection_attention(
            self.categories,
            None,
            states,
            penalty=constraint(self.detection_penalty, batch, pooled=~batch.mentioned),
            **batch.layout,
        )
        if penalty is not None and self.divide_penalty:
            penalty = penalty / len(self.categories)
        return self.detection(context).squeeze(2), beta, penalty


class CAN(CategoryHead, LSTMEncoder):
    """The paper's model. Without detection or a penalty, it is AT-LSTM."""

    takes_padding = True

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
        detection_range: float = 0.0,
        divide_penalty: bool = False,
        **head: Any,
    ) -> None:
        encoder = vectors, schema, hidden_size, dropout, freeze_vectors
        super().__init__(schema, hidden_size, encoder=encoder, **head)
        self.divide_penalty = divide_penalty
        self.initialise(init_range, category_range, detection_range)

    def forward(self, batch: CategoryBatch) -> Output:
        return self.classify(self.encode(batch), batch)


PLAIN = CAN_LSTM.published(category_range=0.01)
PENALISED = PLAIN.published(penalty_weight=0.1, warmup=0)


def _multi(name: str, penalty: Constraint, detection: Constraint, summary: str) -> Architecture:
    module = partial(CAN, penalty=penalty, multi_task=True, detection_penalty=detection)
    recipes = multi_task(PENALISED.published(warmup=5) if penalty else PLAIN)
    if detection:
        recipes = recipes.published(divide_penalty=True)
    return recipes.model(name, module, summary, detects=True)


ARCHITECTURES = [
    PLAIN.model("at-lstm", CAN, "LSTM with attention for each category"),
    PENALISED.model("at-can-rs", partial(CAN, penalty="rs"), "at-lstm with sparse attention"),
    PENALISED.model("at-can-ro", partial(CAN, penalty="ro"), "at-lstm with orthogonal attention"),
    _multi("m-at-lstm", None, None, "at-lstm that also detects categories"),
    _multi("m-can-rs", "rs", None, "m-at-lstm with Rs on polarity"),
    _multi("m-can-ro", "ro", None, "m-at-lstm with Ro on polarity"),
    _multi("m-can-2rs", "rs", "rs", "m-at-lstm with Rs on both tasks"),
    _multi("m-can-2ro", "ro", "ro", "m-at-lstm with Ro on both tasks"),
]
