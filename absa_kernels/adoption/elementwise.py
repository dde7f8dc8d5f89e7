"""The calls of converted dropout, activations and embeddings. None means that stock is to run."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_kernels import backends
from absa_kernels.adoption.operands import FLOATS, is_eager, is_matrix, is_ordinary, is_real
from absa_kernels.backends import internals
from absa_kernels.core import autograd
from absa_kernels.ops.activation.op import Inputs, Nonlinearity, activation_op
from absa_kernels.ops.dropout.functional import FEWEST_DROPPED, dropout

_FEWEST_ACTIVATED = 1 << 16  # elements; on fewer, PyTorch takes less time than our call does
_LARGE_TABLE = 1 << 22  # weights; the zeros of a smaller one's gradient cost little
_GELUS = {"none": Nonlinearity.GELU, "tanh": Nonlinearity.TANH_GELU}


def call_dropout(module: Any, input: Any) -> Tensor | None:
    if not module.training:  # which PyTorch takes several microseconds to find out
        return (
            input
            if is_eager(input) and 0 <= module.p <= 1 and not internals.intercepting()
            else None
        )
    if not (is_real(input) and input.dtype in FLOATS):
        return None
    if input.numel() < FEWEST_DROPPED or not is_ordinary(input, draws=True):
        return None
    if not (isinstance(module.p, float) and 0 < module.p < 1):
        return None
    if (output := _in_its_layout(lambda x: dropout(x.float(), module.p), input)) is None:
        return None
    return input.copy_(output) if module.inplace else output.to(input.dtype)


def activate(kind: Nonlinearity | None, input: Any) -> Tensor | None:
    if not is_eager(input) or input.numel() < _FEWEST_ACTIVATED or kind is None:
        return None
    if input.dtype is not torch.float32 or not is_ordinary(input):
        return None
    return _in_its_layout(lambda x: activation_op(Inputs(x, int(kind)))[0], input)


def call_gelu(module: Any, input: Any) -> Tensor | None:
    return activate(_GELUS.get(module.approximate), input)


def call_silu(module: Any, input: Any) -> Tensor | None:
    return None if getattr(module, "inplace", False) else activate(Nonlinearity.SILU, input)


def call_wrapped_gelu(module: Any, input: Any) -> Tensor | None:
    """Hugging Face's modules that call the function `act`."""
    if not is_eager(input):
        return None
    act = module.act
    if getattr(act, "func", act) is not F.gelu:
        return None
    return activate(_GELUS.get(getattr(act, "keywords", {}).get("approximate", "none")), input)


def call_tanh_gelu(module: Any, input: Any) -> Tensor | None:
    """Hugging Face spells this one out in eight operators."""
    if (output := activate(Nonlinearity.TANH_GELU, input)) is not None:
        return output
    if is_eager(input) and input.is_cpu and input.dtype is torch.float32:
        return F.gelu(input, approximate="tanh") if backends.allows_native() else None
    return None


def call_embedding(module: Any, input: Any) -> Tensor | None:
    if not (torch.is_grad_enabled() and is_eager(input)):
        return None
    own = internals.own_parameters(module, "weight", "weight")
    if module.sparse or module.scale_grad_by_freq or module.max_norm is not None:
        return None
    if not (own and is_matrix(table := own[0]) and is_large_table(table) and is_ordinary(input)):
        return None
    from absa_kernels.ops.linear.lookup import look_up  # which loads the kernels

    backends.record("native")
    return look_up(input, table, module.padding_idx)


def is_large_table(matrix: Tensor) -> bool:
    """Whether lookups in it are to go through ours, which is for the sake of their gradient."""
    large = matrix.numel() >= _LARGE_TABLE and matrix.dtype is torch.float32
    return large and autograd.wants_gradient((matrix,)) and is_ordinary(matrix)


def _in_its_layout(function: Callable[[Tensor], Tensor], input: Tensor) -> Tensor | None:
    """The output needs PyTorch's layout, on which a later `view` may rely."""
    if input.is_contiguous():
        return function(input)
    order = sorted(range(input.dim()), key=input.stride, reverse=True)
    if not (dense := input.permute(order)).is_contiguous():
        return None
    output = function(dense).permute([order.index(axis) for axis in range(input.dim())])
    return output if output.requires_grad else output.detach()  # a view refuses some writes
