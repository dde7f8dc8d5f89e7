"""What a back end gives an op, and the buffers that it fills."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor

# A NamedTuple of tensors, then scalars. The first tensor sets the device and dtype.
Inputs = TypeVar("Inputs", bound=Any)
Tensors = Sequence[Any]  # each may be None
Names = Sequence[str]  # of inputs
Gradients = dict[str, Tensor]  # by the name of their input


class Plan(ABC, Generic[Inputs]):
    """A back end's kernels, set up for every call that has the `Op.signature` of the first.

    These calls take less time to run than to describe, so whatever follows from shapes, dtypes and
    device is worked out once, by `__init__(x)`. A plan keeps no tensor, and threads share it.
    The tensors that it is given are in plain memory, and contiguous except for `Op.strided`.
    """

    fused = True  # False on the `torch` back end, which takes any tensor
    # The optional inputs that these kernels do not take, each with its name in the user's call.
    # They serve every other call that fits the device, and the tests hold them to that.
    lacks: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def unsupported_reason(cls, x: Inputs) -> str | None:
        """Why these kernels cannot run the call. A subclass may add the limits of a device."""
        lacking = [word for name, word in cls.lacks.items() if getattr(x, name) is not None]
        return f"it has no kernels for {' or '.join(lacking)}" if lacking else None

    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        """The name of a back end that should be faster for the call, if there is one.

        Given "torch", `auto` leaves these kernels out, and so calls `Op.stock` unless another fused
        back end serves the call. Given another name, it tries these kernels last. The answer is
        remembered, so it may depend only on `Op.signature` and on whether a backward will follow.
        """
        return None

    @classmethod
    def sample_size(cls, x: Inputs) -> int:
        """`Variant.sentences` for the probe, if the batch size decides how these kernels run."""
        return 0

    @abstractmethod
    def forward(self, x: Inputs, keep: bool) -> Tensors:
        """The results, then any workspace. Without `keep`, no backward will follow."""

    @abstractmethod
    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        """The gradients of the `wanted` inputs, from the results'. All but one may be None."""


def empty(shape: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """A buffer for a kernel to fill. Tests poison and fence these, and `empty_gradients`."""
    return like.new_empty(size=shape, dtype=dtype)  # by keyword, which PyTorch parses faster


def empty_gradients(x: Any, wanted: Names) -> Gradients:
    """An uninitialised gradient for each of the `wanted` inputs, which are contiguous."""
    return {name: torch.empty_like(getattr(x, name)) for name in wanted}
