"""Attention on the CPU, always in float32, through csrc/cpu/attention.h."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.core.precision import widen, widened
from absa_kernels.ops.attention.buffers import Buffers, Operands
from absa_kernels.ops.attention.inputs import Inputs
from absa_kernels.ops.penalty.native import NAMING, Layout


class Sizes(NamedTuple):
    layout: Layout
    width: int
    value_width: int
    heads: int


@native.kernel("AttentionForward", **NAMING)
def absa_attention_forward(
    sizes: Sizes,
    x: Inputs,
    operands: Operands,
    weights: Tensor,
    context: Tensor,
    penalties: Tensor | None,
) -> None: ...


@native.kernel("AttentionBackward", **NAMING)
def absa_attention_backward(
    sizes: Sizes,
    x: Inputs,
    operands: Operands,
    weights: Tensor,
    d_context: Tensor | None,
    d_weights: Tensor | None,
    d_penalties: Tensor | None,
    found: Gradients,
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.buffers = buffers = Buffers(x)
        layout = Layout(x.tokens().extents(), x.queries().extents(), x.weights_shape()[-1])
        self.sizes = Sizes(layout, buffers.width, buffers.value_width, x.heads())
        # What all sentences share gets a row from each, added up afterwards in a fixed order.
        self.shared = ("score", "query") if x.shares_query() else ("score",)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        outputs = self.buffers.outputs(x.key)
        if not self.buffers.half:
            context, weights, penalty = outputs
            absa_attention_forward(self.sizes, *self.buffers.read(x), weights, context, penalty)
            return outputs
        context, weights, penalty, unrounded = outputs
        wide = empty(context.shape, unrounded)
        absa_attention_forward(self.sizes, *self.buffers.read(widened(x)), unrounded, wide, penalty)
        context.copy_(wide)
        weights.copy_(unrounded)
        return outputs

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        weights, half = self.buffers.unrounded(saved), self.buffers.half
        sentences = self.buffers.sentences
        wide, operands = self.buffers.read(widened(x) if half else x)
        found = {}
        for name in wanted:
            like = getattr(wide, name)
            shared = name in self.shared
            found[name] = (
                empty((sentences, *like.shape), like) if shared else self.buffers.gradient(like)
            )
        d_context, d_weights, d_penalty = map(widen, grads) if half else grads
        given = weights, d_context, d_weights, d_penalty if x.kind else None
        absa_attention_backward(self.sizes, wide, operands, *given, found)

        for name in self.shared:
            if name in found:
                found[name] = found[name].sum(0)
        return {name: y.to(x.key.dtype) for name, y in found.items()} if half else found
