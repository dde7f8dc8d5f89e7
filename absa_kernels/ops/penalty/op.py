"""The penalty op. Its one result is `[B]`, and at least float32."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import accumulator
from absa_kernels.layout.checks import expect, expect_floats, sentence_lengths
from absa_kernels.layout.spans import with_placed_lengths
from absa_kernels.ops.penalty import kinds, reference
from absa_kernels.ops.penalty.inputs import Inputs


class PenaltyOp(Op[Inputs]):
    name = "penalty"
    autocasts = False
    differentiable, results = 1, 1

    def check(self, x: Inputs) -> Inputs:
        weights = x.weights
        expect_floats("weights", weights, {3: "[B, K, L]", 2: "[K, N]"})
        lengths = sentence_lengths("weights", x.token_shape(), x.lengths)
        sentences = (weights if lengths is None else lengths).shape[0]
        query_shape = sentences, weights.shape[-2]
        expect("mask", x.mask, x.token_shape(), weights, torch.bool)
        expect("query_mask", x.query_mask, query_shape, weights, torch.bool)
        target = kinds.check(x, sentences, query_shape, weights.shape, weights)
        return x._replace(lengths=lengths, target=target)

    def signature(self, x: Inputs) -> Hashable:
        return self.describe(x), x.kind

    def check_values(self, x: Inputs) -> Inputs:
        return with_placed_lengths(x, x.token_shape())

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return (reference.attention_penalty(x),)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        return (empty((x.tokens().sentences,), x.weights, accumulator(x.weights.dtype)),)


penalty_op = PenaltyOp(Inputs)
