"""The calls without a penalty or lengths that are left to PyTorch's own function."""

import sys
from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.core import autograd, memory, tracing

# Taken now, since people put ours in its place.
PYTORCHS = torch.nn.functional.scaled_dot_product_attention

# The elements of the keys under which a step of decoding takes less time than Python does to launch
# it. PyTorch is slow in half precision, and reads shared keys again for each head.
_TINY, _SMALL = 1 << 15, 1 << 19

_ADDS_A_BATCH = torch.__version__ >= "2.14.0.dev0"  # to a call in three dimensions


def is_better(query: Any, key: Any, value: Any, mask: Any, dropout: float) -> bool:
    """It has the faster kernels for a GPU, knows its special tensors, and exports to anywhere."""
    if (backends.forced() or backends.default()) not in (None, "", "auto"):
        return False
    if not isinstance(query, Tensor):  # such as a proxy of torch.fx
        return True
    if memory.is_subclass(mask):  # a `CausalBias` answers only to the function under its own name
        return not _is_causal_bias(mask) or (
            torch.nn.functional.scaled_dot_product_attention is PYTORCHS
        )
    if not query.is_cpu or query.is_nested:
        return True
    if tracing.is_observed():
        return torch.compiler.is_exporting() or torch.jit.is_tracing()
    return not dropout and _is_a_short_step(query, key, value, mask)


def has_flash_in_3d(query: Tensor, key: Tensor, value: Tensor, dropout: float) -> bool:
    """Whether it is a call in three dimensions whose result PyTorch lays out as the query is."""
    if not (_ADDS_A_BATCH and query.dim() == key.dim() == value.dim() == 3) or dropout:
        return False
    return key.shape == value.shape and query.shape[0] >= key.shape[0]


def written_out(mask: Any, device: torch.device) -> Any:
    """PyTorch's `CausalBias` is a tensor whose values mean nothing."""
    if not _is_causal_bias(mask):
        return mask
    queries, keys = mask.seq_len_q, mask.seq_len_kv
    offset = keys - queries if mask.variant.name == "LOWER_RIGHT" else 0
    return torch.ones(queries, keys, dtype=torch.bool, device=device).tril(offset)


def _is_causal_bias(mask: Any) -> bool:
    biases: Any = sys.modules.get("torch.nn.attention.bias")
    return biases is not None and isinstance(mask, biases.CausalBias)


def _is_a_short_step(query: Tensor, key: Any, value: Any, mask: Any) -> bool:
    """Of decoding. It must be a right call, since PyTorch does not check all of one."""
    if not (isinstance(key, Tensor) and isinstance(value, Tensor) and query.dim() == 4):
        return False
    (sentences, heads, queries, width), shape, dtype = query.shape, key.shape, query.dtype
    if queries != 1 or shape != value.shape or (*shape[:1], *shape[3:]) != (sentences, width):
        return False
    most = _SMALL if dtype is torch.float32 and shape[1] == heads else _TINY
    if not (0 < key.numel() <= most and dtype is key.dtype is value.dtype):
        return False
    return not (autograd.wants_gradient((query, key, value, mask)) or internals.transforming())
