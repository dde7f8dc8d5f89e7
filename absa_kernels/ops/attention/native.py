"""Attention on the CPU, always in float32. The structures mirror csrc/cpu/attention.h."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.library import addresses, structure
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import widen
from absa_kernels.ops.attention.buffers import Buffers
from absa_kernels.ops.attention.inputs import Inputs
from absa_kernels.ops.penalty.native import PENALISED, Penalised

_DIFFERENTIABLE = Inputs._fields[:5]
_ATTENTION = f"""{PENALISED} width value_width shared_query scale:double
    *query *key *value *score *bias *weights"""
_forward = structure(f"{_ATTENTION} *context *penalties")
_backward = structure(
    f"{_ATTENTION} *d_context *d_weights *d_penalties *d_query *d_key *d_value *d_score *d_bias"
)


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.buffers = buffers = Buffers(x)
        self.penalised = Penalised(x, x.weights_shape()[-1])
        self.sizes = buffers.width, buffers.value_width, x.shares_query()
        # What all sentences share gets a row from each, added up afterwards in a fixed order.
        self.shared = ("score", "query") if x.shares_query() else ("score",)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        outputs = self.buffers.outputs(x.key)
        if not self.buffers.half:
            context, weights, penalty = outputs
            self._run("absa_attention_forward", _forward, x, weights, context, penalty)
            return outputs
        context, weights, penalty, unrounded = outputs
        wide = empty(context.shape, unrounded)
        self._run("absa_attention_forward", _forward, x, unrounded, wide, penalty)
        context.copy_(wide)
        weights.copy_(unrounded)
        return outputs

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        weights, half = self.buffers.unrounded(saved), self.buffers.half
        found = {}
        for name in wanted:
            shape = getattr(x, name).shape
            found[name] = empty(
                (self.buffers.sentences, *shape) if name in self.shared else shape, weights
            )
        d_context, d_weights, d_penalty = map(widen, grads) if half else grads
        given = weights, d_context, d_weights, d_penalty if x.kind else None
        self._run("absa_attention_backward", _backward, x, *given, *map(found.get, _DIFFERENTIABLE))

        for name in self.shared:
            if name in found:
                found[name] = found[name].sum(0)
        return {name: wide.to(x.key.dtype) for name, wide in found.items()} if half else found

    def _run(self, kernel: str, pack: Any, x: Inputs, *rest: Tensor | None) -> None:
        inputs = [widen(tensor) for tensor in x[:5]] if self.buffers.half else x[:5]
        fields = *self.penalised.fields(x, x.query_lengths), *self.sizes, x.scale
        native.run(kernel, pack(*fields, *addresses(*inputs, *rest)))
