"""The penalties on the CPU. The structures mirror csrc/cpu/attention.h."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.library import SPANS, addresses, extents, structure
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import widen
from absa_kernels.ops.penalty.inputs import Inputs

if TYPE_CHECKING:
    from absa_kernels.ops.attention.inputs import Inputs as AttentionInputs

Either: TypeAlias = "Inputs | AttentionInputs"

# `Layout` and `Penalty`, with which every call on attention weights begins.
PENALISED = f"""{SPANS} {SPANS} weights_width threads *mask *query_mask
    kind *pooled *overlapping *target *where"""
_forward = structure(f"{PENALISED} *weights *penalties")
_backward = structure(f"{PENALISED} *weights *d_penalties *d_weights")


class Penalised:
    """The values of `PENALISED`."""

    def __init__(self, x: Either, weights_width: int) -> None:
        # The CPU's lengths are checked, so its kernels never read the bound on them.
        self.tokens, self.queries = extents(x.tokens()), (*extents(x.queries()), weights_width)

    def fields(self, x: Either, query_lengths: Tensor | None) -> tuple[int, ...]:
        lengths, queries, mask, query_mask, *terms = addresses(
            x.lengths, query_lengths, x.mask, x.query_mask,
            x.pooled, x.overlapping, x.target, x.where,
        )  # fmt: skip
        spans = lengths, *self.tokens, queries, *self.queries
        return *spans, torch.get_num_threads(), mask, query_mask, x.kind, *terms


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.sentences = x.tokens().sentences
        self.penalised = Penalised(x, x.weights.shape[-1])

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        weights = widen(x.weights)
        penalty = empty((self.sentences,), weights)
        fields = *self.penalised.fields(x, None), *addresses(weights, penalty)
        native.run("absa_penalty_forward", _forward(*fields))
        return (penalty,)

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        weights = widen(x.weights)
        d_weights = empty(weights.shape, weights)
        fields = *self.penalised.fields(x, None), *addresses(weights, grads[0], d_weights)
        native.run("absa_penalty_backward", _backward(*fields))
        return {"weights": d_weights if weights is x.weights else d_weights.to(x.weights.dtype)}
