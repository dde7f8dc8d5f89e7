"""The penalties on the CPU, through csrc/cpu/attention.h."""

from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.core.precision import widened
from absa_kernels.layout.spans import Extents
from absa_kernels.ops.penalty.op import Inputs


class Layout(NamedTuple):
    """The sizes that every call on attention weights begins with."""

    tokens: Extents
    queries: Extents
    weights_width: int


# The CPU's lengths are checked, so its kernels never read the bound on them.
NAMING = {"unused": "max_length", "renamed": {"queries.lengths": "query_lengths"}}


@native.kernel("PenaltyForward", **NAMING)
def absa_penalty_forward(
    layout: Layout, x: Inputs, query_lengths: Tensor | None, penalties: Tensor
) -> None: ...


@native.kernel("PenaltyBackward", **NAMING)
def absa_penalty_backward(
    layout: Layout, x: Inputs, query_lengths: Tensor | None, d_penalties: Tensor, d_weights: Tensor
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.layout = Layout(x.tokens().extents(), x.queries().extents(), x.weights.shape[-1])
        self.half = x.weights.dtype != torch.float32

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        wide = widened(x) if self.half else x
        penalties = empty((self.layout.tokens.sentences,), wide.weights)
        absa_penalty_forward(self.layout, wide, None, penalties)
        return (penalties,)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        wide = widened(x) if self.half else x
        d_weights = empty(x.weights.shape, wide.weights)
        absa_penalty_backward(self.layout, wide, None, grads[0], d_weights)
        return {"weights": d_weights.to(x.weights.dtype) if self.half else d_weights}
