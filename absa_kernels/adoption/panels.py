"""One weight matrix packed for csrc/cpu/serving.cpp, and the kernels that take it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.core.plan import empty
from absa_kernels.layout.spans import Spans


class Matrix(NamedTuple):
    precision: int
    gates: int
    units: int
    depth: int
    panels: Tensor | None


@native.kernel("PanelsSize", unused="threads")
def absa_panels_size(matrix: Matrix, floats: Tensor) -> None: ...


@native.kernel("PanelsPack", unused="threads")
def absa_panels_pack(matrix: Matrix, weight: Tensor, bias: Tensor | None) -> None: ...


@native.kernel("PanelsLinear")
def absa_panels_linear(matrix: Matrix, rows: int, input: Tensor, output: Tensor) -> None: ...


@native.kernel("PanelsRecurrence")
def absa_panels_recurrence(
    matrix: Matrix, tokens: Spans, table: Tensor, entries: Tensor, output: Tensor
) -> None: ...


class Panels:
    """A weight `[gates · units, depth]`, in the layout of the instruction set in use.

    All tensors must be checked, plain and contiguous. A copy or a pickle of this is None, so that
    its owner packs again wherever it then runs.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, gates: int, dtype: torch.dtype) -> None:
        self.isa = native.isa()
        precision = native.PRECISIONS.index(dtype)
        matrix = Matrix(precision, gates, len(weight) // gates, weight.size(1), None)
        size = weight.new_zeros(1, dtype=torch.int64)
        absa_panels_size(matrix, size)
        self.matrix = matrix._replace(panels=empty((int(size),), weight))
        absa_panels_pack(self.matrix, weight, bias)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def linear(self, input: Tensor) -> Tensor:
        output = empty((*input.shape[:-1], self.matrix.units), input)
        absa_panels_linear(self.matrix, input.numel() // self.matrix.depth, input, output)
        return output

    def recurrence(self, table: Tensor, entries: Tensor, lengths: Tensor) -> Tensor:
        output = empty((len(entries), self.matrix.units), table)
        tokens = Spans.of(entries.shape, lengths)
        absa_panels_recurrence(self.matrix, tokens, table, entries, output)
        return output
