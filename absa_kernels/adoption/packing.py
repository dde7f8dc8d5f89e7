"""The packed weights of frozen linear layers and attention, and the products on them."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.adoption.operands import FLOATS, is_forced, is_matrix, is_ordinary
from absa_kernels.backends import internals, native
from absa_kernels.core import autograd, memory, replay
from absa_kernels.ops.linear import choice
from absa_kernels.ops.linear.gradient import as_linear
from absa_kernels.ops.recurrent.base import STACKS

_SMALL = 1 << 16  # weights; on a few rows, such a layer takes PyTorch less time than our call does
_NARROWEST = 16  # inputs or outputs of a layer that gains by being packed
_MOST_KINDS = 256  # of call, that a layer remembers the checks of


class _Matrices(dict[str, Any]):
    """A frozen layer's entry in `STACKS`: its `Packed` weights, while it lives."""

    def __init__(self, module: Any) -> None:
        self.owner = weakref.ref(module, partial(STACKS.pop, id(module)))
        self.checked: set[bytes] = set()  # the kinds of call that need nothing but the kernel
        self.stands: Callable[[Any], bool] = lambda module: False


def is_worth_packing(weight: Any) -> bool:
    if not (is_matrix(weight) and weight.is_floating_point()):
        return False
    return weight.numel() > _SMALL and min(weight.shape) >= _NARROWEST


def packed(module: Any, name: str, part: str, weight: Tensor, bias: Tensor | None) -> Any:
    """The `Packed` form of a `part` of the matrix of that name, or None if it is to have none."""
    known = STACKS.get(id(module), {}).get(part)
    if known and known.is_of(weight, bias):
        return known
    frozen, tensors = module._absa_kernels, [t for t in (weight, bias) if t is not None]
    dtype = frozen["wider"].get(name, frozen["dtype"])
    floats = FLOATS[:1] if dtype == torch.float32 else FLOATS
    if not all(type(t) in memory.PLAIN and t.is_cpu and t.dtype in floats for t in tensors):
        return None
    if not (is_worth_packing(weight) and memory.all_plain(tensors) and native.isa()):
        return None
    if bias is not None and (bias.shape, bias.dtype) != (weight.shape[:1], weight.dtype):
        return None
    from absa_kernels.core.packed import pack_linear  # which loads the kernels

    if known:
        STACKS.pop(id(module), None)
    matrix = pack_linear(weight, bias, dtype)
    STACKS.setdefault(id(module), _Matrices(module))[part] = matrix
    return matrix


def call(module: Any, input: Tensor, weight: Any, bias: Any) -> Tensor | None:
    """`product` for a linear layer, which checks each kind of call only once."""
    if not _is_wanted(module, input, weight):
        return None
    if (matrices := STACKS.get(id(module))) is None:
        return product(module, "weight", "weight", input, weight, bias)
    kind = replay.kind(input, weight, bias, internals.any_autocast(), internals.intercepting())
    if kind in matrices.checked and matrices.stands(module):
        try:
            output = matrices["weight"].linear(input, watch=True)
        except native.Stale:
            pass
        else:
            backends.record("native")
            return output
    output = product(module, "weight", "weight", input, weight, bias)
    if kind and output is not None and not output.requires_grad:
        bare = input.dtype is torch.float32 and input.is_contiguous()
        if bare and len(matrices.checked) < _MOST_KINDS:
            matrices.stands = memory.watch(internals.weights_holders(module), module)
            matrices.checked.add(kind)
    return output


def product(
    module: Any, name: str, part: str, input: Tensor, weight: Any, bias: Any
) -> Tensor | None:
    """`F.linear` on a frozen layer's packed weights, or None if those are not to serve the call."""
    if not _is_wanted(module, input, weight):
        return None
    recorded = autograd.wants_gradient((input, weight, bias))
    if recorded and module._absa_kernels["dtype"] is torch.float32:
        return None  # a converted layer gives the same, with a faster backward
    if module.training and autograd.wants_gradient((weight, bias)):
        return None  # every step would have to pack them again
    if internals.any_autocast() or not is_ordinary(input, weight, bias):
        return None
    if input.dtype is not weight.dtype or input.shape[-1:] != weight.shape[1:]:
        return None
    if not (matrix := packed(module, name, part, weight, bias)):
        return None
    floats = input.float().contiguous()
    try:
        output = matrix.linear(floats, watch=True)
    except native.Stale:
        STACKS.pop(id(module), None)
        output = packed(module, name, part, weight, bias).linear(floats)  # a writer may be at work
    backends.record("native")
    output = output.to(input.dtype)
    return as_linear(output, input, weight, bias) if recorded else output


def _is_wanted(module: Any, input: Tensor, weight: Any) -> bool:
    """A narrow type always is, so that the batch does not decide how a row is rounded."""
    if not is_matrix(weight):
        return False
    if module._absa_kernels["dtype"] is not torch.float32:
        return True
    columns, width = weight.shape
    return choice.packed_is_faster(input.numel() // (width or 1), columns * width) or is_forced()
