"""The attention op."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors
from absa_kernels.layout.spans import place_lengths, with_placed_lengths
from absa_kernels.ops.attention import checks, reference
from absa_kernels.ops.attention.buffers import Buffers
from absa_kernels.ops.attention.inputs import Inputs


class AttentionOp(Op[Inputs]):
    name = "attention"
    differentiable, results, workspace, saved = 5, 3, 1, slice(1, 4, 2)
    strided = 3

    def check(self, x: Inputs) -> Inputs:
        return checks.check(x)

    def signature(self, x: Inputs) -> Hashable:
        return self.describe(x), x.kind, x.query_lengths is not None and x.max_length

    def check_values(self, x: Inputs) -> Inputs:
        if x.where is not None and x.bias is not None:
            x = x._replace(where=x.where & (x.bias != -torch.inf))
        if x.query_lengths is None:
            return with_placed_lengths(x, x.token_shape())
        lengths, _ = place_lengths("lengths", x.lengths, x.token_shape(), x.key, x.max_length)
        queries, _ = place_lengths("query_lengths", x.query_lengths, x.query_shape(), x.key, None)
        if lengths is x.lengths and queries is x.query_lengths:
            return x
        return x._replace(lengths=lengths, query_lengths=queries)

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return reference.attention(x)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        return Buffers(x).outputs(x.key)


attention_op = AttentionOp(Inputs)
