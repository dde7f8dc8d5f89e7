"""The calls of converted attention. Each gives None if stock is to run."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import has_torch_function

from absa_kernels.adoption import attending, fast_paths, huggingface, multihead, packing, products
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.operands import FLOATS, is_forced, is_ordinary, is_real, is_unwatched
from absa_kernels.backends import checkpoints, internals, native
from absa_kernels.core import memory
from absa_kernels.core.tracing import is_observed
from absa_kernels.ops.linear import choice
from absa_kernels.ops.sdpa.calls import Attended
from absa_kernels.ops.sdpa.inputs import Inputs
from absa_kernels.ops.sdpa.op import sdpa_op

# The weights of all heads, below which our call costs more than it can gain. With dropout, PyTorch
# stores the weights and draws a number for each, which is slow on any processor.
_FEWEST_WEIGHTS, _FEWEST_DROPPED = 1 << 16, 1 << 13
_LEAST_PACKED = 1 << 24  # multiply-adds in the projections of a frozen layer


def call_multihead(module: Any, *arguments: Any, **keywords: Any) -> Any:
    """`nn.MultiheadAttention.forward`."""
    try:
        call = multihead.Call(*arguments, **keywords)
    except TypeError:
        return None
    if not (is_real(query := call.query) and query.is_cpu) or query.is_nested:
        return None
    if checkpoints.adds_gradients() and (found := _laid_out_as_before(module, call)):
        return found
    if call.need_weights and not _may_gain_with_weights(module, query, call.key):
        return None
    weights = multihead.Weights.of(module)
    if not (is_plain(call, weights) and multihead.serves(module, call, weights)):
        return None
    if _suits_tiles(module, call):
        return multihead.attend(module, call, weights, functools.partial(project, module), _run)
    if not (is_unwatched() and (queries := query.numel()) and (keys := call.key.numel())):
        return None
    if _suits_products(module, query if queries > keys else call.key):
        return multihead.attend(module, call, weights, functools.partial(project, module), None)
    if (found := fast_paths.attention(module, call, weights)) or call.need_weights:
        return found
    return multihead.attend(module, call, weights, multihead.linear, None)


def _laid_out_as_before(module: Any, call: multihead.Call) -> Any:
    """Stock would leave its fast path now that it has gradients, and transpose its output."""
    weights = multihead.Weights.of(module)
    if not multihead.serves(module, call, weights) or has_torch_function((*call[:3], *weights)):
        return None
    if not multihead.had_fast_path(module, call, weights):
        return None
    return multihead.attend(module, call, weights, functools.partial(project, module), None)


def self_attention(module: Any, weights: multihead.Weights, rows: Tensor) -> Tensor:
    """With no masks, for a call that `is_plain` and that nothing watches."""
    call = multihead.Call(rows, rows, rows, None, False)
    run = _run if _suits_tiles(module, call) else None
    return multihead.attend(module, call, weights, functools.partial(project, module), run)[0]


def _run(x: Inputs) -> Attended:
    """A dispatch mode, such as one that counts FLOPs, gets to see PyTorch's own operators."""
    if not is_observed():
        return attending.unpenalised(x)
    output, _, weights = sdpa_op.reference(sdpa_op.check(x))
    return Attended(output, weights if x.with_weights else None, None)


def project(module: Any, part: str, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A product of `nn.MultiheadAttention`, on packed weights if the layer is frozen."""
    output = None
    if part == "out":
        last = internals.children(module)["out_proj"]
        if mark_of(last) and internals.own_parameters(last, "weight", "bias"):
            output = products.frozen_product(last, input, weight, bias)
    elif mark_of(module):
        output = packing.repeat(module, part, input, weight, bias)
        if output is None and input_weights(module):
            factor = packing.Factor("in_proj_weight", part, weight, bias)
            output = packing.product(module, factor, input)
    return products.float_product(input, weight, bias) if output is None else output


def input_weights(module: Any) -> list[Tensor]:
    """The matrices that project query, key and value, or none if one of them is computed."""
    own = internals.own_parameters(module, "in_proj_weight", "in_proj_bias")
    if own is None or own[0] is not None:
        return list(own[:1]) if own else []
    found = [internals.own_parameters(module, f"{x}_proj_weight", "in_proj_bias") for x in "qkv"]
    return [pair[0] for pair in found if pair] if all(found) else []


def diverting(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Hugging Face's function for "sdpa", made to look for the mark on the module that calls it."""

    @functools.wraps(stock)
    def attend(module: Any, query: Any, key: Any, value: Any, *more: Any, **options: Any) -> Any:
        arguments = module, query, key, value, *more
        if is_real(query) and _takes_heads(*arguments, **options):
            return huggingface.attend(*arguments, run=_run, **options)
        return stock(*arguments, **options)

    return attend


def _takes_heads(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    dropout: float = 0.0,
    *more: Any,
    **options: Any,
) -> bool:
    if not isinstance(module, nn.Module) or mark_of(module) is None or len(more) > 2:
        return False
    if not _is_faster(query.shape[:3].numel() * key.shape[-2], dropout):
        return False
    if options.get("output_attentions") or not huggingface.serves(query, key, value, **options):
        return False  # for the first, "sdpa" has a warning
    floats = query.dtype is key.dtype is value.dtype is torch.float32
    plain = is_ordinary(query, key, value, attention_mask, draws=dropout > 0)
    return floats and plain and not internals.any_autocast()


def is_plain(call: multihead.Call, weights: multihead.Weights) -> bool:
    """Whether all are plain tensors, and none is to be cast."""
    for each in *call[:4], call.attn_mask, *weights:
        if each is not None and type(each) not in memory.PLAIN:
            return False
    dtype = weights.outward.dtype
    for mask in call.attn_mask, call.key_padding_mask:
        if mask is not None and mask.dtype not in (torch.bool, dtype):
            return False
    return dtype in FLOATS and not (internals.any_autocast() or internals.transforming())


def gains(module: Any, rows: Tensor) -> bool:
    """Whether self-attention on `rows` is faster here than on PyTorch's fast path."""
    if _suits_products(module, rows):
        return True
    return _suits_tiles(module, multihead.Call(rows, rows, rows, need_weights=False))


def _may_gain_with_weights(module: Any, query: Tensor, key: Any) -> bool:
    """PyTorch's slow path has no operator to spare then, so products must gain much."""
    if is_narrow(module) or is_forced() or (module.batch_first and query is key):
        return True
    if type(key) not in memory.PLAIN:
        return False
    work = max(query.numel(), key.numel()) * module.embed_dim
    if mark_of(module) and module.embed_dim**2 >= 1 << 18:
        return work > module.embed_dim**2
    return native.isa() == "avx512" and choice.repays(work)


def _suits_tiles(module: Any, call: multihead.Call) -> bool:
    """The layer has more Python around the op than a bare call has, so it needs more weights."""
    query, key = call.query, call.key
    dropout = module.dropout if module.training else 0.0
    if query.dtype is not torch.float32 or (call.need_weights and (dropout or not is_forced())):
        return False  # both sides would store the weights
    batch = query.size(0 if module.batch_first else 1) if query.dim() == 3 else 1
    pairs = query.numel() // module.embed_dim * (key.numel() // module.kdim // max(batch, 1))
    if not (pairs and _is_faster(module.num_heads * pairs // 2, dropout)):
        return False
    given = *[x for x in call[:3] if not x.is_nested], call.attn_mask, call.key_padding_mask
    return is_ordinary(*module.parameters(), *given, draws=dropout > 0)


def _suits_products(module: Any, input: Tensor) -> bool:
    """A narrow type takes every call, so that the batch does not decide how a row is rounded."""
    if is_narrow(module):
        return True
    if input.dtype is not torch.float32:
        return False
    rows, projection = input.numel() // module.embed_dim, 3 * module.embed_dim**2
    if rows * projection < choice.LEAST_WORK:
        return is_forced()
    if mark_of(module) and not module.training and choice.packed_is_faster(rows, projection):
        return rows * projection >= _LEAST_PACKED or projection >= 1 << 17
    return choice.is_faster(rows, module.embed_dim, 3 * module.embed_dim, torch.is_grad_enabled())


def _is_faster(weights: int, dropout: float) -> bool:
    if dropout:
        return weights >= _FEWEST_DROPPED
    return (weights >= _FEWEST_WEIGHTS and choice.blas_is_untuned()) or is_forced()


def is_narrow(module: Any) -> bool:
    frozen = mark_of(module)
    return bool(frozen) and frozen["dtype"] is not torch.float32
