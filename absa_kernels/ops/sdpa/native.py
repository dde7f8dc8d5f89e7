"""Tiled attention on the CPU, through csrc/cpu/sdpa.h. It reads any dtype, and writes float32.

On AMD processors with `avx512_bf16`, bfloat16 inputs are multiplied in that type, and the weights
are rounded for it. That has been tested only with the instruction emulated.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.ops.dropout.functional import LEVELS
from absa_kernels.ops.sdpa.buffers import Outputs, empty_as, strides
from absa_kernels.ops.sdpa.inputs import Inputs

_ELEMENTS = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2, torch.bool: 3}


class View(NamedTuple):
    data: Tensor | None = None
    element: int = 0
    batch: int = 0
    head: int = 0
    row: int = 0
    column: int = 0


_ABSENT = View()


def _view(tensor: Tensor | None) -> View:
    if tensor is None:
        return _ABSENT
    return tuple.__new__(View, (tensor, _ELEMENTS[tensor.dtype], *strides(tensor)))


class Sizes(NamedTuple):
    sentences: int
    heads: int
    queries: int
    keys: int
    groups: int
    teacher_groups: int
    width: int
    value_width: int
    teacher_width: int
    statistics_rows: int
    rounded: bool


class Call(NamedTuple):
    """What forward and backward are both given, apart from the sizes."""

    query: View
    key: View
    value: View
    bias: View
    mask: View
    teacher_query: View
    teacher_key: View
    query_positions: Tensor | None
    key_positions: Tensor | None
    seed: Tensor | None
    lengths: Tensor | None
    query_lengths: Tensor | None
    kind: int
    causal: bool
    scale: float
    teacher_scale: float
    dropped: int
    keep_scale: float
    output: View
    statistics: Tensor | None

    @staticmethod
    def of(x: Inputs, output: Tensor, statistics: Tensor | None) -> "Call":
        numbers = x.scale, x.teacher_scale, round(x.dropout * LEVELS), x.keep_scale()
        return Call._make((*map(_view, x[:7]), *x[7:14], *numbers, _view(output), statistics))


class Weights(NamedTuple):
    weights: View


class GradientViews(NamedTuple):
    d_output: View
    d_weights: View
    d_query: View
    d_key: View
    d_value: View
    d_bias: View


@native.kernel("TiledForward")
def absa_sdpa_forward(
    sizes: Sizes, call: Call, penalties: Tensor | None, views: Weights
) -> None: ...


@native.kernel("TiledBackward")
def absa_sdpa_backward(
    sizes: Sizes, call: Call, d_penalties: Tensor | None, views: GradientViews
) -> None: ...


def rounds_products() -> bool:
    """Whether bfloat16 products are faster here. Intel's cores do them no faster than float32."""
    return native.isa() == "avx512" and native.has("fast_bfloat16")


class Plan(plan.Plan[Inputs]):
    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        on_tiles = x.query.dtype == torch.bfloat16 and native.has("amx")
        return "torch" if on_tiles and x.is_pytorchs() else None

    def __init__(self, x: Inputs) -> None:
        teacher = x.key if x.teacher_key is None else x.teacher_key
        groups = x.key.shape[1], teacher.shape[1]
        widths = x.key.shape[3], x.value.shape[3], teacher.shape[3]
        rounded = x.query.dtype == torch.bfloat16 and rounds_products()
        rows = x.statistics_shape()[2]
        self.sizes = Sizes._make((*x.weights_shape(), *groups, *widths, rows, rounded))
        self.half = x.query.dtype != torch.float32

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        outputs = Outputs.allocate(x, keep)
        output, penalties, weights, statistics, unrounded = outputs
        if self.half:
            output = empty_as(output, torch.float32) if unrounded is None else unrounded
            weights = None if weights is None else empty(weights.shape, output)
        call = Call.of(x, output, statistics)
        absa_sdpa_forward(self.sizes, call, penalties, Weights(_view(weights)))
        if self.half:
            outputs.output.copy_(output)
            if outputs.weights is not None and weights is not None:
                outputs.weights.copy_(weights)
        return outputs

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        outputs = Outputs.saved(x, saved)
        output = outputs.output if outputs.unrounded is None else outputs.unrounded
        d_output, d_penalties, d_weights = grads
        found = {
            name: empty_as(getattr(x, name), torch.float32) for name in wanted if name != "bias"
        }
        d_bias = None
        if x.bias is not None and "bias" in wanted:
            found["bias"] = output.new_zeros(x.bias.shape)
            d_bias = found["bias"] if x.bias.shape[3] > 1 else None  # softmax ignores a constant
        written = found.get("query"), found.get("key"), found.get("value"), d_bias
        views = map(_view, (d_output, d_weights if x.with_weights else None, *written))
        absa_sdpa_backward(
            self.sizes,
            Call.of(x, output, outputs.statistics),
            d_penalties.contiguous() if x.kind and d_penalties is not None else None,
            GradientViews._make(views),
        )
        if not self.half:
            return found
        return {name: gradient.to(getattr(x, name).dtype) for name, gradient in found.items()}
