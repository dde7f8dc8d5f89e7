"""The calls on a CPU that `auto` hands to the stock layer, because that is faster.

The kernels take float32 weights, and widening half-precision ones pays only over many tokens.

The rule for Intel's matrix units has not been timed.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels import backends
from absa_kernels.backends import internals, native
from absa_kernels.core.precision import autocasting
from absa_kernels.core.selection import warn_once
from absa_kernels.ops.recurrent.arguments import weights_of

FEW_TOKENS = 64


def call_if_faster(module: Any, input: Any, hx: Any, tokens: Tensor) -> Any:
    """The stock layer's results, or None. `tokens` is the input, or a `PackedSequence`'s data."""
    fusion = module._fusion
    if not tokens.is_cpu or module._absa_kernels or not _is_faster(module, tokens):
        return None
    if (backends.forced() or backends.default() or "auto") != "auto" or internals.transforming():
        return None
    try:
        if hx is not None and tokens.dim() == 2 and isinstance(module, nn.RNNCellBase):
            weights = weights_of(module)[0][:4]
            results = fusion.cell.stock_step(input, hx, *weights)  # which wins our checks back
        else:
            results = fusion.forward(module, input, hx)
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError):
        return None  # our own route runs the call, or says what is wrong with it
    backends.record("torch")
    return results


def _is_faster(module: Any, tokens: Tensor) -> bool:
    if reason := native.status().reason:
        warn_once(f"absa_kernels is using a slower back end than 'native': {reason}")
        return True
    if tokens.dtype == torch.float64:
        return True
    if casts := autocasting(tokens):
        dtype = torch.get_autocast_dtype("cpu")
    elif (dtype := tokens.dtype) == torch.float32:
        return False
    if isinstance(module, nn.RNNCellBase):
        return True
    count = tokens.numel() // module.input_size
    if count <= FEW_TOKENS:  # under autocast, these run on the float32 weights
        return not casts
    # oneDNN runs a plain LSTM on Intel's matrix units, which the kernels do not use.
    batch = tokens.shape[0 if module.batch_first else 1] if tokens.dim() == 3 else 1
    plain = module._fusion.cell.in_onednn and not module.proj_size
    return plain and dtype == torch.bfloat16 and batch >= 16 and _has_amx()


@functools.cache
def _has_amx() -> bool:
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))
