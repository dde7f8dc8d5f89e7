"""The matrix products of converted and frozen layers: on packed weights, the kernels or PyTorch."""

import weakref
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core import autograd, memory
from absa_kernels.core.tracing import is_observed
from absa_kernels.ops.linear import choice
from absa_kernels.ops.linear.autocast import bfloat16_linear
from absa_kernels.ops.linear.op import linear
from absa_kernels.ops.recurrent.base import STACKS

_FEWEST_PACKED = 1 << 14  # weights; a smaller layer gains nothing from being packed
_NARROWEST_PACKED = 16  # nor does one with fewer inputs or outputs
_FLOATS = torch.float32, torch.bfloat16, torch.float16


class _Matrices(dict[str, Any]):
    """A frozen layer's entry in `STACKS`: its `Packed` weights, while it lives."""

    def __init__(self, module: Any) -> None:
        self.owner = weakref.ref(module, partial(STACKS.pop, id(module)))


def is_eager(input: Any) -> bool:
    """Whether it is a real tensor, whose size can be asked without a tracer noticing."""
    return type(input) in memory.PLAIN and not is_observed()


def is_forced() -> bool:
    return (backends.forced() or backends.default()) == "native"


def is_ordinary(*tensors: Any, draws: bool = False) -> bool:
    """Whether our op may take the place of PyTorch's function on these tensors.

    If it `draws` a mask, no forced back end has a say: a checkpoint may run the call again outside
    that block, and has to get the same mask.
    """
    if internals.transforming() or internals.intercepting() or not native.isa():
        return False
    if not (draws or backends.allows_native()):
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in memory.PLAIN or not tensor.is_cpu or tensor.is_nested
        ):
            return False
    return memory.all_plain(tensors)


def call_linear(module: Any, input: Any) -> Tensor | None:
    """`nn.Linear.forward`."""
    if not is_eager(input):
        return None
    if own := internals.own_parameters(module, "weight", "bias"):
        return product(module, "weight", input, *own)
    return float_product(input, module.weight, module.bias)


def call_conv1d(module: Any, x: Any) -> Tensor | None:
    """The `forward` of GPT-2's linear layer, whose weight is `[I, O]`."""
    if not (is_eager(x) and (own := internals.own_parameters(module, "weight", "bias"))):
        return None
    weight, bias = own
    if type(weight) not in memory.PLAIN or weight.dim() != 2:
        return None
    if (output := _frozen_product(module, "weight", "weight", x, weight.T, bias)) is not None:
        return output
    if not (_is_worth_trying(x, weight.shape[1]) and _takes_kernels(x, weight.T, bias)):
        return None
    from absa_kernels.ops.linear.transposed import transposed_linear  # which loads the kernels

    return transposed_linear(x, weight, bias)


def product(
    module: Any, name: str, input: Tensor, weight: Tensor, bias: Tensor | None, part: str = ""
) -> Tensor:
    """`F.linear` with the module's own matrix of that name, or with a `part` of it."""
    if module._absa_kernels:
        output = _frozen_product(module, name, part or name, input, weight, bias)
        if output is not None:
            return output
    return float_product(input, weight, bias)


def float_product(input: Tensor, weight: Any, bias: Any) -> Tensor:
    """`F.linear`, by whichever is faster."""
    is_matrix = type(weight) in memory.PLAIN and weight.dim() == 2
    if is_matrix and _is_worth_trying(input, weight.shape[0]):
        if _takes_kernels(input, weight, bias) and weight.is_contiguous():
            return linear(input, weight, bias)
        if internals.any_autocast() and _trains_in_bfloat16(input, weight, bias):
            return bfloat16_linear(input, weight, bias)
    return F.linear(input, weight, bias)


def is_worth_packing(weight: Any) -> bool:
    if type(weight) not in memory.PLAIN or weight.dim() != 2 or not weight.is_floating_point():
        return False
    return weight.numel() >= _FEWEST_PACKED and min(weight.shape) >= _NARROWEST_PACKED


def packed(module: Any, name: str, part: str, weight: Tensor, bias: Tensor | None) -> Any:
    """The `Packed` form of a frozen layer's weight, or None if it is to have none."""
    known = STACKS.get(id(module), {}).get(part)
    if known and known.is_of(weight, bias):
        return known
    frozen, tensors = module._absa_kernels, [t for t in (weight, bias) if t is not None]
    dtype = frozen["wider"].get(name, frozen["dtype"])
    floats = _FLOATS[:1] if dtype == torch.float32 else _FLOATS
    if not all(type(t) in memory.PLAIN and t.is_cpu and t.dtype in floats for t in tensors):
        return None
    if not (is_worth_packing(weight) and memory.all_plain(tensors) and native.isa()):
        return None
    if bias is not None and (bias.shape, bias.dtype) != (weight.shape[:1], weight.dtype):
        return None
    from absa_kernels.core.packed import pack_linear  # which loads the kernels

    matrix = pack_linear(weight, bias, dtype)
    STACKS.setdefault(id(module), _Matrices(module))[part] = matrix
    return matrix


def _frozen_product(
    module: Any, name: str, part: str, input: Tensor, weight: Any, bias: Any
) -> Tensor | None:
    frozen = module._absa_kernels
    if not frozen or module.training or type(weight) not in memory.PLAIN or weight.dim() != 2:
        return None
    if frozen["dtype"] is torch.float32:  # a narrow type serves every call, whatever its batch
        rows = input.numel() // max(weight.shape[1], 1)
        if not (choice.packed_is_faster(rows, weight.numel()) or is_forced()):
            return None
        if autograd.wants_gradient((input, weight, bias)):
            return None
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
    if input.dtype is not torch.float32:
        output = output.to(input.dtype)
    return autograd.recomputed(output, F.linear, input, weight, bias)


def _is_worth_trying(input: Tensor, columns: int) -> bool:
    """A quick test, which is all that a small call pays for."""
    return input.numel() * columns >= choice.LEAST_WORK or is_forced()


def _is_a_layer(input: Tensor, weight: Tensor, bias: Any) -> bool:
    if not is_ordinary(input, weight, bias) or input.shape[-1:] != weight.shape[1:]:
        return False
    return bias is None or bias.shape == weight.shape[:1]


def _takes_kernels(input: Tensor, weight: Tensor, bias: Any) -> bool:
    tensors, (columns, width) = (input, weight, bias), weight.shape
    sizes = input.numel() // max(width, 1), width, columns
    if not (choice.is_faster(*sizes, autograd.wants_gradient(tensors)) or is_forced()):
        return False
    if internals.any_autocast() or not _is_a_layer(*tensors):
        return False
    return all(each is None or each.dtype is torch.float32 for each in tensors)


def _trains_in_bfloat16(input: Tensor, weight: Tensor, bias: Any) -> bool:
    """With few rows, autocast's cache of the cast weight matters more."""
    if not (torch.is_autocast_enabled("cpu") and autograd.wants_gradient((weight,))):
        return False
    if torch.get_autocast_dtype("cpu") != torch.bfloat16 or not _is_a_layer(input, weight, bias):
        return False
    floats = all(each is None or each.dtype in _FLOATS for each in (input, weight, bias))
    return floats and input.numel() >= 64 * weight.shape[1]
