"""The feed-forward block of PyTorch's transformer layers, whose activation is often no module."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from absa_kernels.adoption import elementwise, products
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.operands import is_eager
from absa_kernels.backends import internals
from absa_kernels.core import autograd
from absa_kernels.ops.activation.op import Nonlinearity


def call_block(layer: Any, x: Any) -> Tensor | None:
    """None if stock is to run."""
    if not is_eager(x):
        return None
    if layer.activation is F.relu:
        kind = Nonlinearity.RELU
    elif layer.activation is F.gelu:
        kind = Nonlinearity.GELU
    else:
        return None
    if (hidden := _in_one_pass(layer.linear1, x, kind)) is None:
        if kind is Nonlinearity.RELU:
            return None
        linear = layer.linear1(x)
        hidden = F.gelu(linear) if (found := elementwise.activate(kind, linear)) is None else found
    last = layer.dropout3 if isinstance(layer, nn.TransformerDecoderLayer) else layer.dropout2
    return last(layer.linear2(layer.dropout(hidden)))


def _in_one_pass(linear: Any, x: Tensor, kind: Nonlinearity) -> Tensor | None:
    """A frozen layer and its activation, unless a hook or a gradient needs what lies between."""
    if type(linear) is not nn.Linear or not mark_of(linear) or "forward" in vars(linear):
        return None
    own = internals.own_parameters(linear, "weight", "bias")
    if not own or internals.is_hooked(linear) or autograd.wants_gradient((x, *own)):
        return None
    return products.frozen_product(linear, x, *own, kind)
