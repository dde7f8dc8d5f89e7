"""Heads turn an encoder's states into an `Output`. Equation numbers are those of CAN's paper."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch, TermBatch
from absa.data.schema import Schema
from absa.data.tagging import TAGS, SentenceBatch
from absa.models.architecture import Architecture
from absa.models.layers import Part, fast_linear, initialise, rows_of
from absa.models.output import Output
from absa.models.tagging import with_tags
from absa.models.transformer import TransformerEncoder
from absa.settings import Values
from absa_kernels import Orthogonal, Sparse, additive_attention, dot_attention, ragged

_FARTHEST = 24  # words from a term, past which all distances count alike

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
        queries = fast_linear(self.query, categories)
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
        joined = fast_linear(self.context, context) + fast_linear(self.last, last)
        return self.output(joined.tanh())


class CategoryHead(Part):
    """CAN above its encoder: polarity, and optionally detection and a penalty on either attention.

    It takes states of width `size` from any encoder. A model either holds it as a submodule, or
    inherits from it and then from an encoder, whose arguments go in `encoder`. Inheriting keeps the
    weights' names flat, as saved models have them.
    """

    divide_penalty = False  # whether detection's penalty shares the 1/C of its loss in Eq. 9
    cut: float | None = None  # once frozen, the logit under which a category gets no label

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
        if self.multi_task and self.cut is not None:
            return self._classify_detected(states, batch, self.cut)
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

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        super().freeze(dtype, cut)
        self.penalty, self.detection_penalty, self.cut = None, None, cut

    def _classify_detected(self, states: Tensor, batch: CategoryBatch, cut: float) -> Output:
        """Detects first. In a row that names no category, those that are not found get zeros."""
        if (named := batch.mentioned.any(1)).all():
            return self.classify_polarity(states, batch)
        detection, _, _ = self.detect(states, batch)
        deciding = batch.mix(detection) if batch.mix else detection
        # A detection that is not a number stays in, so that unusable weights are noticed.
        wanted = named[batch.owners] | ~(deciding[batch.owners, batch.categories] <= cut)
        owners, ranks = batch.owners[wanted], batch.ranks[wanted]
        mask = torch.zeros_like(batch.aspect_mask)
        mask[owners, ranks] = True
        fewer = replace(
            batch, categories=batch.categories[wanted], owners=owners, ranks=ranks, aspect_mask=mask
        )
        output = self.classify_polarity(states, fewer)
        logits = output.logits.new_zeros(len(wanted), output.logits.shape[1])
        logits[wanted] = output.logits
        return Output(logits, output.attention, detection=detection)


class Detectors(nn.Module):
    """A linear detector for each category. With CAN's single one, few steps cannot part them."""

    def __init__(self, categories: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(categories, size))
        self.bias = nn.Parameter(torch.full((categories,), -1.5))

    def forward(self, context: Tensor) -> Tensor:
        """From `[B, C, size]` to `[B, C, 1]`."""
        return ((context * self.weight).sum(2) + self.bias)[..., None]


class UnorderedHead(CategoryHead):
    """A transformer's last state sums up nothing, so the mean and the category stand in for it."""

    def summarise(self, states: Tensor, batch: CategoryBatch) -> Tensor:
        mean = rows_of(ragged.mean(states, **batch.layout), batch.owners)
        return mean + rows_of(self.categories, batch.categories)


class TransformerCAN(nn.Module):
    """CAN with a transformer in place of its word vectors and LSTM."""

    def __init__(
        self,
        vectors: Tensor,
        schema: Schema,
        *,
        penalty: Constraint = None,
        multi_task: bool = False,
        detection_penalty: Constraint = None,
        **encoder: Any,
    ) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(schema.encoder, **encoder)
        size = self.encoder.width
        self.head = UnorderedHead(schema, size, penalty, multi_task, detection_penalty)
        self.head.initialise(init_range=(3 / size) ** 0.5, category_range=1.0)
        if multi_task:
            self.head.add_module("detection", Detectors(len(schema.categories), size))

    @staticmethod
    def defaults(base: Architecture) -> Values:
        penalised = (
            {"penalty_weight": 0.1, "warmup": 1} if "penalty_weight" in base.defaults else {}
        )
        detecting = {"select": "both", "opinion_free": True} if base.detects else {}
        return {"blend": False, **penalised, **detecting}

    def forward(self, batch: CategoryBatch) -> Output:
        (states,) = self.encoder(batch)
        weight = len(self.head.categories) / 2  # each category counts half as much as an aspect
        return replace(self.head.classify(states, batch), detection_weight=weight)


class TransformerTerms(nn.Module):
    """Each term's mean state attends to its sentence, with a learnt bias for each distance."""

    def __init__(
        self, vectors: Tensor, schema: Schema, *, find_terms: bool, **encoder: Any
    ) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(schema.encoder, **encoder)
        size = self.encoder.width
        self.match = nn.Linear(size, size, bias=False)
        self.nearness = nn.Parameter(torch.linspace(0, -3, _FARTHEST + 1)[:, None])
        self.polarity = Polarity(size, len(schema.labels))
        self.tagger = nn.Linear(size, len(TAGS)) if find_terms else None

    @staticmethod
    def defaults(base: Architecture) -> Values:
        return {"find_terms": False, "entropy_threshold": 4.0, "rounds": 3, "round_epochs": 1}

    def forward(self, batch: TermBatch | SentenceBatch) -> Output:
        if isinstance(batch, TermBatch):
            return self._classify(self.encoder(batch)[0], batch)
        if batch.terms is None:
            (states,), answer = self.encoder(batch), None
        else:
            states, rows = self.encoder(batch, batch.terms)
            answer = self._classify(rows, batch.terms)
        return with_tags(batch, self._tag(states, batch), answer)

    def _tag(self, states: Tensor, batch: SentenceBatch) -> Tensor | None:
        """Words of one subword have the same state, so only the first of them may begin a term."""
        if self.tagger is None:
            return None
        tags = self.tagger(states)
        joined = np.concatenate([row.joined() for row in batch.subwords or ()])
        inside = tags[:, 1:].logsumexp(1)
        continuing = torch.stack([tags[:, 0], inside - 10, inside], 1)
        return continuing.where(torch.from_numpy(joined).to(tags.device)[:, None], tags)

    def _classify(self, states: Tensor, batch: TermBatch) -> Output:
        term = ragged.mean(
            states[batch.in_term], batch.term_lengths, max_length=batch.max_term_length
        )
        context, alpha, penalty = dot_attention(
            self.match(term)[:, None],
            states,
            states,
            scale=self.encoder.width**-0.5,
            bias=rows_of(self.nearness, batch.distances.clamp(max=_FARTHEST)).T,
            mask=batch.visible,
            penalty=batch.supervision,
            **batch.layout,
        )
        return Output(self.polarity(context[:, 0], term), alpha, penalty=penalty)
