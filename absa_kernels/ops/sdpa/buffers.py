"""The memory that the kernels of tiled attention fill, and how they find their way in a view."""

from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.core.plan import Tensors, empty
from absa_kernels.core.precision import accumulator
from absa_kernels.ops.sdpa.inputs import Inputs


class Outputs(NamedTuple):
    """Three results, then the workspace. Padding is zero in the results."""

    output: Tensor  # [B, heads, K, Dv]
    penalties: Tensor | None  # `Inputs.penalties_shape`, at least float32
    weights: Tensor | None  # [B, heads, K, L]
    statistics: Tensor | None  # `Inputs.statistics_shape`, float32; only if backward will follow
    unrounded: Tensor | None  # likewise, in half precision: the output in float32

    @staticmethod
    def allocate(x: Inputs, keep: bool) -> "Outputs":
        """The output is laid out as the query is, which PyTorch's callers rely on."""
        query, shape = x.query, (*x.query.shape[:3], x.value.shape[3])
        output = empty_as(query) if query.shape == shape else empty(shape, query)
        return Outputs(
            output,
            empty(x.penalties_shape(), query, accumulator(query.dtype)) if x.kind else None,
            empty(x.weights_shape(), query) if x.with_weights else None,
            empty(x.statistics_shape(), query, torch.float32) if keep else None,
            empty_as(output, torch.float32) if keep and query.dtype.itemsize == 2 else None,
        )

    @staticmethod
    def saved(x: Inputs, outputs: Tensors) -> "Outputs":
        """A traced call stands an empty tensor in for each that is absent."""
        present = True, x.kind, x.with_weights, True, x.query.dtype.itemsize == 2
        return Outputs._make(t if p else None for t, p in zip(outputs, present, strict=True))


def empty_as(like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """With its dimensions in the order of `like`'s in memory, if that leaves each row whole."""
    tensor = torch.empty_like(like, dtype=dtype)
    return tensor if tensor.stride(3) == 1 else empty(like.shape, tensor)


def strides(tensor: Tensor) -> tuple[int, ...]:
    """In elements. A dimension of one entry gets 0, which broadcasts it."""
    return tuple([0 if n == 1 else s for n, s in zip(tensor.shape, tensor.stride(), strict=True)])
