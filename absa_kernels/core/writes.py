"""Has PyTorch count the writes through `.data` to a parameter, for as long as it is packed.

`weight.data` has a count of its own, so a write to a few values through it would leave no trace.
`weight.detach()` is the same memory and shares the count, so a packed parameter gives that instead.
"""

import functools
import weakref
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.backends import internals


class Claim:
    """Writes to its parameter are counted while it lives."""

    def __init__(self, parameter: nn.Parameter) -> None:
        self.parameter = parameter  # which keeps its id taken


_claims: weakref.WeakValueDictionary[int, Claim] = weakref.WeakValueDictionary()


def claim(tensor: Tensor) -> Claim | None:
    """That of a parameter, or of the parameter that `tensor` is a view of."""
    if type(parameter := internals.base(tensor)) is not nn.Parameter:
        return None
    _wrap_data()
    return _claims.setdefault(id(parameter), Claim(parameter))


@functools.cache
def _wrap_data() -> None:
    stock: Any = nn.Parameter.data

    @internals.left_to_python
    def read(self: nn.Parameter) -> Tensor:
        return self.detach() if id(self) in _claims else stock.__get__(self)

    @internals.left_to_python
    def assign(self: nn.Parameter, values: Tensor) -> None:
        address = self.data_ptr() if id(self) in _claims and values is not self else None
        stock.__set__(self, values)
        if address and address == self.data_ptr():
            # Other memory shows by its address, but this may have been written under another name.
            torch.autograd.graph.increment_version(self)

    nn.Parameter.data = property(read, assign)  # type: ignore[assignment]
