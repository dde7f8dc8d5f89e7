"""`nn.TransformerEncoderLayer` in inference, whose fast path would call none of its layers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.adoption import attention, fast_paths, multihead
from absa_kernels.adoption.feed_forward import drop
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.operands import is_bare, is_ordinary, is_unwatched
from absa_kernels.backends import internals
from absa_kernels.core import memory
from absa_kernels.layout.spans import real_rows
from absa_kernels.ops.sdpa.functional import scaled_dot_product_attention

_PARTS: dict[str, set[type]] = {
    "self_attn": {nn.MultiheadAttention},
    "activation": {nn.ReLU, nn.GELU},
    **{name: {nn.Linear} for name in ("linear1", "linear2")},
    **{name: {nn.LayerNorm} for name in ("norm1", "norm2")},
    **{name: {nn.Dropout} for name in ("dropout", "dropout1", "dropout2")},
}


def call_encoder_layer(
    layer: Any,
    src: Any = None,
    src_mask: Any = None,
    src_key_padding_mask: Any = None,
    is_causal: bool = False,
) -> Tensor | None:
    """Its `forward`, or None if stock is to run."""
    if layer.training or (is_causal and src_mask is None) or not _takes(layer, src):
        return None
    parts, masks = internals.children(layer), (src_mask, src_key_padding_mask)
    module = parts["self_attn"]
    # Were only its linear layers narrow, large batches would be rounded, and small ones not.
    uneven = attention.is_narrow(parts["linear1"]) and not attention.is_narrow(module)
    if uneven or not attention.gains(module, src):
        if src.is_nested:
            return None
        if (output := fast_paths.encoder_layer(layer, src, *masks)) is not None or uneven:
            return output
    if not src.is_nested:
        return _run(layer, src, _attending(module, src, *masks, is_causal))
    if not (src_mask is src_key_padding_mask is None and _can_run_ragged(layer, src)):
        return None
    sentences = src.unbind()
    lengths = [len(sentence) for sentence in sentences]
    attend = functools.partial(_attend_ragged, module, torch.tensor(lengths, device="cpu"))
    rows = _run(layer, torch.cat(sentences), attend)
    return torch.nested.as_nested_tensor(list(rows.split(lengths)))


def _run(layer: Any, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
    parts, feed_forward = internals.children(layer), getattr(layer, internals.FEED_FORWARD)
    first, second, dropout = parts["norm1"], parts["norm2"], parts["dropout1"]
    if layer.norm_first:
        x = x + drop(dropout, attend(_normalise(first, x)))
        return x + feed_forward(_normalise(second, x))
    x = _normalise(first, x + drop(dropout, attend(x)))
    return _normalise(second, x + feed_forward(x))


def _attending(
    module: Any, src: Tensor, hides: Any, padding: Any, is_causal: bool
) -> Callable[[Tensor], Tensor]:
    if hides is padding is None and is_bare(module) and src.numel():
        weights = multihead.Weights.of(module)
        fits = weights.inward is not None and src.shape[2] == module.embed_dim
        if fits and attention.is_plain(multihead.Call(src, src, src), weights):
            return functools.partial(attention.self_attention, module, weights)
    return lambda x: module(x, x, x, padding, False, hides, is_causal=is_causal)[0]


def _normalise(norm: Any, x: Tensor) -> Tensor:
    if not (is_bare(norm) and (own := internals.own_parameters(norm, "weight", "bias"))):
        return norm(x)
    return torch.layer_norm(x, norm.normalized_shape, *own, norm.eps)


def _takes(layer: Any, src: Any) -> bool:
    if not (is_unwatched() and type(src) in memory.PLAIN and src.is_cpu and src.dim() == 3):
        return False
    if type(layer) is not nn.TransformerEncoderLayer or internals.any_autocast():
        return False
    # The fast path takes no notice of a part that has been replaced or put in `train()` mode. For
    # a hook it stands back.
    parts = internals.children(layer)
    for name, part in parts.items():
        if type(part) not in _PARTS.get(name, ()) or part.training or internals.has_own_hook(part):
            return False
    converted = mark_of(parts["self_attn"]) is not None
    return converted and internals.has_stock_attention_block(layer) and not internals.transforming()


def _can_run_ragged(layer: Any, src: Tensor) -> bool:
    """`nn.TransformerEncoder` drops the padding by passing its layers a nested tensor."""
    module = layer.self_attn
    plain = module.bias_k is None and not module.add_zero_attn and is_ordinary(*module.parameters())
    fits = src.layout == torch.strided and module.in_proj_weight is not None
    return plain and fits and not any(map(internals.is_hooked, layer.modules()))


def _attend_ragged(module: Any, lengths: Tensor, rows: Tensor) -> Tensor:
    """Self-attention on `[N, width]`. Only the attention itself sees the rows padded."""
    shape, weights = (len(lengths), int(lengths.max())), multihead.Weights.of(module)
    slots = real_rows(shape, lengths, rows.device).flatten().nonzero()[:, 0]
    projected = attention.project(module, "qkv", rows, weights.inward, weights.inward_bias)
    padded = projected.new_zeros(shape[0] * shape[1], projected.shape[1])
    padded = padded.index_copy_(0, slots, projected).view(*shape, 3, module.num_heads, -1)
    query, key, value = padded.permute(2, 0, 3, 1, 4)
    heads = scaled_dot_product_attention(query, key, value, lengths=lengths, query_lengths=lengths)
    rows = heads.transpose(1, 2).reshape(-1, module.embed_dim).index_select(0, slots)
    return attention.project(module, "out", rows, weights.outward, weights.outward_bias)
