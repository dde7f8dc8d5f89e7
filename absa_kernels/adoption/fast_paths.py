"""The fast paths of PyTorch's attention and its encoder layer, reached with fewer checks.

On a short input, those layers take three times as long to choose such an operator as it takes to
run. Each of these gives None for a call that its layer would not send there.
"""

from typing import Any

import torch
from torch import Tensor

from absa_kernels.adoption import multihead
from absa_kernels.backends import internals
from absa_kernels.core import memory
from absa_kernels.core.autograd import wants_gradient


def attention(module: Any, call: multihead.Call, weights: multihead.Weights) -> Any:
    """For a call of plain tensors that the layer `serves`."""
    query, _, _, padding, need_weights, hides, average, _ = call
    if not (multihead.has_fast_path(module, call, weights) and internals.FAST_ATTENTION):
        return None
    mask, form = module.merge_masks(hides, padding, query)
    sizes = module.embed_dim, module.num_heads
    return internals.FAST_ATTENTION(*call[:3], *sizes, *weights, mask, need_weights, average, form)


def encoder_layer(layer: Any, src: Tensor, hides: Any, padding: Any) -> Tensor | None:
    """For a layer in `eval()` mode whose parts are PyTorch's own, and have no hooks."""
    parts = internals.children(layer)
    module, first, second = parts["self_attn"], parts["norm1"], parts["norm2"]
    if not (layer.activation_relu_or_gelu and first.eps == second.eps and internals.FAST_ENCODER):
        return None
    weights = multihead.Weights.of(module)
    if not multihead.has_fast_path(module, multihead.Call(src, src, src), weights):
        return None
    others: list[Any] = []
    for part in first, second, parts["linear1"], parts["linear2"]:
        others += internals.own_parameters(part, "weight", "bias") or (None,)
    if not memory.PLAIN.issuperset(map(type, (*weights, *others))) or wants_gradient(others):
        return None
    if not (_is_mask(hides) and _is_mask(padding)) or internals.has_own_hook(layer):
        return None
    sizes = module.embed_dim, module.num_heads
    options = layer.activation_relu_or_gelu == 2, layer.norm_first, first.eps
    masks = module.merge_masks(hides, padding, src)
    return internals.FAST_ENCODER(src, *sizes, *weights, *options, *others, *masks)


def _is_mask(mask: Any) -> bool:
    if mask is None:
        return True
    return type(mask) in memory.PLAIN and (mask.dtype is torch.bool or mask.is_floating_point())
