"""The calls of converted attention and transformer layers. Each gives None if stock is to run."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.adoption import attending, huggingface, multihead, packing, products
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.operands import is_eager, is_forced, is_ordinary, is_real
from absa_kernels.backends import internals, native
from absa_kernels.core.tracing import is_observed
from absa_kernels.layout.spans import real_rows
from absa_kernels.ops.linear import choice
from absa_kernels.ops.sdpa.calls import Attended
from absa_kernels.ops.sdpa.functional import scaled_dot_product_attention
from absa_kernels.ops.sdpa.inputs import Inputs
from absa_kernels.ops.sdpa.op import sdpa_op

# The weights of all heads, below which our call costs more than it can gain. With dropout, PyTorch
# stores the weights and draws a number for each, which is slow on any processor.
_FEWEST_WEIGHTS, _FEWEST_DROPPED = 1 << 16, 1 << 13
_LEAST_PACKED = 1 << 25  # multiply-adds in the projections of a frozen layer
_ENCODER_PARTS = {
    *(nn.TransformerEncoderLayer, nn.MultiheadAttention, nn.Linear, nn.LayerNorm),
    *(nn.Dropout, nn.ReLU, nn.GELU),
}


def call_multihead(module: Any, *arguments: Any, **keywords: Any) -> Any:
    """`nn.MultiheadAttention.forward`."""
    try:
        call = multihead.Call(*arguments, **keywords)
    except TypeError:
        return None
    if not _takes(module, call) or call.query.is_nested:
        return None
    return multihead.attend(module, *call, project=functools.partial(project, module), run=_run)


def _run(x: Inputs) -> Attended:
    """A dispatch mode, such as one that counts FLOPs, gets to see PyTorch's own operators."""
    if not is_observed():
        return attending.unpenalised(x)
    output, _, weights = sdpa_op.reference(sdpa_op.check(x))
    return Attended(output, weights if x.with_weights else None, None)


def project(module: Any, part: str, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A product of `nn.MultiheadAttention`, on packed weights if the layer is frozen."""
    if part == "out":
        owner, name = module.out_proj, "weight"
        own = internals.own_parameters(owner, "weight", "bias") is not None
    else:
        owner, name, own = module, "in_proj_weight", bool(input_weights(module))
    if own and mark_of(owner):
        factor = packing.Factor(name, name if part == "out" else part, weight, bias)
        if (output := packing.product(owner, factor, input)) is not None:
            return output
    return products.float_product(input, weight, bias)


def input_weights(module: Any) -> list[Tensor]:
    """The matrices that project query, key and value, or none if one of them is computed."""
    own = internals.own_parameters(module, "in_proj_weight", "in_proj_bias")
    if own is None or own[0] is not None:
        return list(own[:1]) if own else []
    found = [internals.own_parameters(module, f"{x}_proj_weight", "in_proj_bias") for x in "qkv"]
    return [pair[0] for pair in found if pair] if all(found) else []


def call_encoder_layer(
    layer: Any,
    src: Any = None,
    src_mask: Any = None,
    src_key_padding_mask: Any = None,
    is_causal: bool = False,
) -> Tensor | None:
    """`nn.TransformerEncoderLayer.forward`, whose fast path would call none of its layers."""
    if layer.training or not is_eager(src) or (is_causal and src_mask is None):
        return None
    attention, call = layer.self_attn, multihead.Call(src, src, src, need_weights=False)
    if type(attention) is not nn.MultiheadAttention or mark_of(attention) is None:
        return None
    if not (attention.batch_first and _takes(attention, call)):
        return None
    # The fast path takes no notice of a layer that has been replaced or put in `train()` mode.
    parts = layer, *layer.children()
    if any(type(part) not in _ENCODER_PARTS or part.training for part in parts):
        return None
    if _is_narrow(layer.linear1) and not _is_narrow(attention):
        return None  # or large batches would be rounded, and small ones not
    forward, masks = nn.TransformerEncoderLayer.forward, (src_mask, src_key_padding_mask)
    if not src.is_nested:
        return forward(internals.unfused_layer(layer), src, *masks, is_causal)
    if any(mask is not None for mask in masks) or not _can_run_ragged(layer, src):
        return None
    sentences = src.unbind()
    lengths = [len(sentence) for sentence in sentences]
    attend = functools.partial(_attend_ragged, attention, torch.tensor(lengths, device="cpu"))
    rows = forward(internals.unfused_layer(layer, attend), torch.cat(sentences))
    return torch.nested.as_nested_tensor(list(rows.split(lengths)))


def _can_run_ragged(layer: Any, src: Tensor) -> bool:
    """`nn.TransformerEncoder` drops the padding by passing its layers a nested tensor."""
    attention = layer.self_attn
    plain = attention.bias_k is None and not attention.add_zero_attn
    fits = src.layout == torch.strided and src.dim() == 3 and attention.in_proj_weight is not None
    return plain and fits and not any(map(internals.is_hooked, layer.modules()))


def _attend_ragged(module: Any, lengths: Tensor, rows: Tensor) -> Tensor:
    """Self-attention on `[N, width]`. Only the attention itself sees the rows padded."""
    shape = len(lengths), int(lengths.max())
    slots = real_rows(shape, lengths, rows.device).flatten().nonzero()[:, 0]
    projected = project(module, "qkv", rows, module.in_proj_weight, module.in_proj_bias)
    padded = projected.new_zeros(shape[0] * shape[1], projected.shape[1])
    padded = padded.index_copy_(0, slots, projected).view(*shape, 3, module.num_heads, -1)
    query, key, value = padded.permute(2, 0, 3, 1, 4)
    heads = scaled_dot_product_attention(query, key, value, lengths=lengths, query_lengths=lengths)
    rows = heads.transpose(1, 2).reshape(-1, module.embed_dim).index_select(0, slots)
    return project(module, "out", rows, module.out_proj.weight, module.out_proj.bias)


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
    if options.get("output_attentions") or not huggingface.serves(query, key, value, **options):
        return False  # for the first, "sdpa" has a warning
    if not _is_faster(query.shape[:3].numel() * key.shape[2], dropout):
        return False
    floats = query.dtype is key.dtype is value.dtype is torch.float32
    plain = is_ordinary(query, key, value, attention_mask, draws=dropout > 0)
    return floats and plain and not internals.any_autocast()


def _takes(module: Any, call: multihead.Call) -> bool:
    """Whether `nn.MultiheadAttention` is to run on the kernels. In a narrow type it always is."""
    query, key, _ = operands = call[:3]
    if not all(map(is_real, operands)) or internals.any_autocast():
        return False
    if not (query.dim() == key.dim() in (2, 3) and query.numel() and key.numel()):
        return False
    dropout = module.dropout if module.training else 0.0
    if not (_is_narrow(module) or _layer_is_faster(module, call, dropout)):
        return False
    given = *[x for x in operands if not x.is_nested], call.attn_mask, call.key_padding_mask
    return is_ordinary(*module.parameters(), *given, draws=dropout > 0)


def _layer_is_faster(module: Any, call: multihead.Call, dropout: float) -> bool:
    """The layer has more Python around each product than the bare calls have, so it needs more."""
    query, key = call.query, call.key
    if query.dtype is not torch.float32:
        return False
    rows, projection = query.numel() // module.embed_dim, 3 * module.embed_dim**2
    pays_for_weights = native.isa() == "avx512" or not call.need_weights
    if pays_for_weights and choice.repays(rows * projection // 2):
        return True
    if mark_of(module) and not module.training:
        if rows <= 32 and projection >= 1 << 19:
            return choice.packed_is_faster(rows, projection) or is_forced()
        if rows * projection >= _LEAST_PACKED and pays_for_weights and choice.blas_is_untuned():
            return True
    if call.need_weights:  # which both sides store
        return is_forced() and not dropout
    batch = query.size(0 if module.batch_first else 1) if query.dim() == 3 else 1
    weights = module.num_heads * rows * (key.numel() // module.kdim // batch)
    return _is_faster(weights // 4, dropout)


def _is_faster(weights: int, dropout: float) -> bool:
    if dropout:
        return weights >= _FEWEST_DROPPED
    return (weights >= _FEWEST_WEIGHTS and choice.blas_is_untuned()) or is_forced()


def _is_narrow(module: Any) -> bool:
    frozen = mark_of(module)
    return bool(frozen) and frozen["dtype"] is not torch.float32
