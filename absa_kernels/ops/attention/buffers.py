"""The outputs of attention, which a back end fills entirely."""

import torch
from torch import Tensor

from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import accumulator
from absa_kernels.ops.attention.inputs import Inputs


class Buffers:
    def __init__(self, x: Inputs) -> None:
        self.sentences, self.width = x.sentences(), x.key.shape[-1]
        self.value_width = self.width if x.value is None else x.value.shape[-1]
        self.half = x.key.dtype.itemsize == 2
        self._context, self._weights = (*x.query_shape(), self.value_width), x.weights_shape()
        self._penalty = accumulator(x.key.dtype) if x.kind else None

    def outputs(self, like: Tensor) -> Tensors:
        """Context, weights, and the penalty or None; in half precision, also float32 weights."""
        penalty = empty((self.sentences,), like, self._penalty) if self._penalty else None
        results = empty(self._context, like), empty(self._weights, like), penalty
        return (*results, empty(self._weights, like, torch.float32)) if self.half else results

    def unrounded(self, saved: Tensors) -> Tensor:
        """The weights in float32, from what backward is given."""
        return saved[self.half]

    def gradient(self, like: Tensor) -> Tensor:
        """Contiguous, whatever the strides of `like`."""
        return torch.empty_like(like) if like.is_contiguous() else empty(like.shape, like)
