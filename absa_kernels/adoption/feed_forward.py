"""The feed-forward block of PyTorch's transformer layers, whose activation is often no module."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from absa_kernels.adoption import elementwise, products
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.operands import is_bare, is_eager
from absa_kernels.backends import internals
from absa_kernels.core import autograd
from absa_kernels.ops.activation.op import Nonlinearity


def call_block(layer: Any, x: Any) -> Tensor | None:
    """None if stock is to run."""
    if not is_eager(x):
        return None
    parts = internals.children(layer)
    last = "dropout3" if isinstance(layer, nn.TransformerDecoderLayer) else "dropout2"
    if not parts.keys() >= {"linear1", "linear2", "dropout", last}:
        return None
    if layer.activation is F.relu:
        kind = Nonlinearity.RELU
    elif layer.activation is F.gelu:
        kind = Nonlinearity.GELU
    else:
        return None
    first = parts["linear1"]
    if (hidden := _in_one_pass(first, x, kind)) is None:
        linear = _project(first, x)
        found = None if kind is Nonlinearity.RELU else elementwise.activate(kind, linear)
        hidden = layer.activation(linear) if found is None else found
    return drop(parts[last], _project(parts["linear2"], drop(parts["dropout"], hidden)))


def _in_one_pass(linear: Any, x: Tensor, kind: Nonlinearity) -> Tensor | None:
    """A frozen layer and its activation, unless a hook or a gradient needs what lies between."""
    if type(linear) is not nn.Linear or not mark_of(linear) or not is_bare(linear):
        return None
    own = internals.own_parameters(linear, "weight", "bias")
    if not own or products.is_small(linear, x, own[0], 0) or autograd.wants_gradient((x, *own)):
        return None
    return products.frozen_product(linear, x, *own, kind)


# On one token, calling a module takes as long as what it does.


def _project(linear: Any, x: Tensor) -> Tensor:
    direct = type(linear) is nn.Linear and mark_of(linear) is not None and is_bare(linear)
    output = products.call_linear(linear, x) if direct else None
    return linear(x) if output is None else output


def drop(dropout: Any, x: Tensor) -> Tensor:
    idle = type(dropout) is nn.Dropout and not dropout.training and is_bare(dropout)
    return x if idle else dropout(x)
