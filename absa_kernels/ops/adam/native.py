"""The update on the CPU, through csrc/cpu/adam.cpp."""

from collections.abc import Sequence

from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.ops.adam.reference import Rates, Tensors


@native.kernel("Adam")
def absa_adam(
    x: Tensors, rates: Rates, step: float, rows: int, width: int, listed: int, ids: Tensor | None
) -> None: ...


def serves(gradient: Tensor) -> bool:
    return gradient.sparse_dim() == 1 if gradient.is_sparse else gradient.is_contiguous()


def update(entries: Sequence[Tensors], step: Tensor, rates: Rates) -> None:
    count = step.item()
    for x in entries:
        if x.gradient.is_sparse:
            ids, values = internals.sparse_parts(x.gradient)
            shape = len(x.parameter), x.parameter.numel() // len(x.parameter), len(values)
            listed = x._replace(gradient=values.contiguous())
            absa_adam(listed, rates, count, *shape, ids.contiguous())
        else:
            absa_adam(x, rates, count, 1, x.parameter.numel(), -1, None)
