"""The update on the CPU, through csrc/cpu/adam.cpp."""

from collections.abc import Sequence

from torch import Tensor

from absa_kernels.backends import internals, native
from absa_kernels.ops.adam.reference import Rates, Tensors


@native.kernel("Adam")
def absa_adam(rates: Rates, step: float, count: int, tensors: Tensor) -> None: ...


def serves(gradient: Tensor) -> bool:
    return gradient.sparse_dim() == 1 if gradient.is_sparse else gradient.is_contiguous()


def update(entries: Sequence[Tensors], step: Tensor, rates: Rates) -> None:
    pack = native.packer(
        "AdamTensor", "", x=Tensors, rows=int, width=int, listed=int, ids=Tensor | None
    )
    described = list(map(_with_sizes, entries))  # which keeps any copies alive
    absa_adam(rates, step.item(), len(entries), native.array(pack(*each) for each in described))


def _with_sizes(x: Tensors) -> tuple[Tensors, int, int, int, Tensor | None]:
    if not x.gradient.is_sparse:
        return x, 1, x.parameter.numel(), -1, None
    (ids, values), rows = internals.sparse_parts(x.gradient), len(x.parameter)
    listed = x._replace(gradient=values.contiguous())
    return listed, rows, x.parameter.numel() // rows, len(values), ids.contiguous()
