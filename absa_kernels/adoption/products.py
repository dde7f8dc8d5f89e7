"""The matrix products of converted layers: on packed weights, on the kernels or by PyTorch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels.adoption import packing
from absa_kernels.adoption.elementwise import is_large_table
from absa_kernels.adoption.operands import FLOATS, is_eager, is_forced, is_matrix, is_ordinary
from absa_kernels.backends import internals
from absa_kernels.core import autograd, memory
from absa_kernels.ops.linear import choice, sparing
from absa_kernels.ops.linear.gradient import bfloat16_linear
from absa_kernels.ops.linear.op import linear


def call_linear(module: Any, input: Any) -> Tensor | None:
    """`nn.Linear.forward`."""
    if not is_eager(input):
        return None
    if not (own := internals.own_parameters(module, "weight", "bias")):
        return float_product(input, module.weight, module.bias)
    if is_small(module, input, own[0], 0):
        return F.linear(input, *own)
    if module._absa_kernels and (output := frozen_product(module, input, *own)) is not None:
        return output
    return float_product(input, _as_tied(own[0]), own[1])


def call_conv1d(module: Any, x: Any) -> Tensor | None:
    """The `forward` of GPT-2's linear layer, whose weight is `[I, O]`."""
    if not (is_eager(x) and (own := internals.own_parameters(module, "weight", "bias"))):
        return None
    weight, bias = own
    if is_small(module, x, weight, 1) or not is_matrix(weight):
        return None
    if module._absa_kernels and (output := frozen_product(module, x, weight.T, bias)) is not None:
        return output
    if not (_is_worth_trying(x, weight.shape[1]) and _takes_kernels(x, weight.T, bias)):
        return None
    from absa_kernels.ops.linear.transposed import transposed_linear  # which loads the kernels

    return transposed_linear(x, weight, bias)


def frozen_product(module: Any, input: Tensor, weight: Any, bias: Any, activation: int = 0) -> Any:
    """`packing.product` for a linear layer."""
    if (output := packing.repeat(module, "weight", input, weight, bias, activation)) is not None:
        return output
    factor = packing.Factor("weight", "weight", weight, bias)
    return packing.product(module, factor, input, activation)


def float_product(input: Tensor, weight: Any, bias: Any) -> Tensor:
    """`F.linear`, by whichever is faster."""
    if is_matrix(weight) and _is_worth_trying(input, weight.shape[0]):
        if _takes_kernels(input, weight, bias) and weight.is_contiguous():
            large = input.numel() * weight.shape[0] >= sparing.LEAST_WORK
            return (sparing.sparing_linear if large else linear)(input, weight, bias)
        if internals.any_autocast() and _trains_in_bfloat16(input, weight, bias):
            return bfloat16_linear(input, weight, bias)
    return F.linear(input, weight, bias)


def _as_tied(weight: Any) -> Any:
    if not (is_matrix(weight) and is_large_table(weight)) or internals.any_autocast():
        return weight
    from absa_kernels.ops.linear.lookup import tied  # which loads the kernels

    return tied(weight)


def is_small(module: Any, input: Tensor, weight: Any, outputs: int) -> bool:
    """A quick test, which is all that such a call pays for. `outputs` is an axis of the weight."""
    if (frozen := module._absa_kernels) and frozen["dtype"] is not torch.float32:
        return False
    if type(weight) not in memory.PLAIN or len(shape := weight.shape) != 2:
        return False
    small = choice.is_small(input.numel() * shape[outputs], shape[0] * shape[1])
    return small and not is_forced()


def _is_worth_trying(input: Tensor, columns: int) -> bool:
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
    floats = all(each is None or each.dtype in FLOATS for each in (input, weight, bias))
    return floats and input.numel() >= 64 * weight.shape[1]
