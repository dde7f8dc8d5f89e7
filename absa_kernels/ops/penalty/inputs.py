"""The arguments of `attention_penalty`, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.layout.spans import Spans


class Inputs(NamedTuple):
    weights: Tensor  # [B, K, L] or [K, N]
    lengths: Tensor | None  # [B]
    mask: Tensor | None  # [B, L] or [N]
    query_mask: Tensor | None  # [B, K]
    pooled: Tensor | None  # [B, K]
    overlapping: Tensor | None  # [B]
    target: Tensor | None  # as weights, at least float32
    where: Tensor | None  # as weights
    kind: int
    max_length: int | None

    def token_shape(self) -> tuple[int, ...]:
        return *self.weights.shape[:-2], self.weights.shape[-1]

    def tokens(self) -> Spans:
        return Spans.of(self.token_shape(), self.lengths, self.max_length)

    def queries(self) -> Spans:
        return Spans.of((self.tokens().sentences, self.weights.shape[-2]), None)
