"""`nn.MultiheadAttention` on the tiles, with all of its options and arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from absa_kernels.adoption import attending
from absa_kernels.core.autograd import wants_gradient
from absa_kernels.core.precision import autocasting
from absa_kernels.layout.spans import real_rows
from absa_kernels.ops.sdpa.calls import inputs

# A product of the layer, from its name, input, weight and bias. The names are "q", "k", "v" and
# "out", and "qkv" or "kv" where one product serves several.
Project = Callable[[str, Tensor, Tensor, Tensor | None], Tensor]


class Call(NamedTuple):
    """The arguments of `forward`."""

    query: Tensor
    key: Tensor
    value: Tensor
    key_padding_mask: Tensor | None = None
    need_weights: bool = True
    attn_mask: Tensor | None = None
    average_attn_weights: bool = True
    is_causal: bool = False


def linear(name: str, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return nn.functional.linear(input, weight, bias)


def attend(
    module: nn.MultiheadAttention,
    *arguments: Any,
    project: Project = linear,
    run: attending.Run = attending.unpenalised,
    **keywords: Any,
) -> tuple[Tensor, Tensor | None] | None:
    """What `forward` gives for these arguments, or None if they are wrong."""
    call = Call(*arguments, **keywords)
    if not serves(module, call):
        return None
    query, key, value = _projected(module, *_batch_first(module, call), project)
    hides, padding = call.attn_mask, call.key_padding_mask
    (sentences, queries), keys = query.shape[:2], key.shape[1]

    query, key, value = (
        rows.unflatten(2, (module.num_heads, module.head_dim)).transpose(1, 2)
        for rows in (query, *_extended(module, key, value))
    )
    extra = key.shape[2] - keys  # which every query sees
    causal = call.is_causal and padding is None and not call.need_weights  # as PyTorch trusts it
    if hides is not None:
        heads = (1, 1) if hides.dim() == 2 else (sentences, module.num_heads)
        hides = None if causal else _as_mask(hides.reshape(*heads, queries, keys), extra)
    if padding is not None:
        padding = _as_mask(padding.reshape(sentences, 1, 1, keys), extra)
    x = inputs(query, key, value, None, 0.0, causal, None)
    x = attending.with_masks(x, hides, padding)._replace(with_weights=bool(call.need_weights))
    if call.query.is_nested:
        lengths = _lengths(call.query)
        x = x._replace(lengths=lengths, query_lengths=lengths)

    output, weights = attending.attend(x, module.dropout if module.training else 0.0, run)
    if weights is not None and call.average_attn_weights:
        weights = weights.mean(1)
    batch_major = module.batch_first and _has_fast_path(module, call)
    if call.query.dim() == 2:
        output, weights = output[0].transpose(0, 1), None if weights is None else weights[0]
    else:
        output = output.transpose(1, 2) if batch_major else output.permute(2, 0, 1, 3)
    output = project("out", output.flatten(-2), module.out_proj.weight, module.out_proj.bias)
    if module.batch_first and not batch_major and output.dim() == 3:
        output = output.transpose(0, 1)
    if x.lengths is not None:
        rows = [each[:length] for each, length in zip(output, x.lengths.tolist(), strict=True)]
        output = torch.nested.as_nested_tensor(rows, layout=call.query.layout)
    return output, weights


def _has_fast_path(module: nn.MultiheadAttention, call: Call) -> bool:
    """Only there is PyTorch's output laid out with the batch first, which a `view` may rely on."""
    if call.query.is_nested:
        return True
    if module.training or not call.query is call.key is call.value or module.num_heads % 2:
        return False
    masks = call.attn_mask, call.key_padding_mask
    return (
        not (module.add_zero_attn or module.bias_k is not None or module.in_proj_bias is None)
        and not any(mask is not None and mask.is_floating_point() for mask in masks)
        and not wants_gradient((call.query, *module.parameters()))
        and torch.backends.mha.get_fastpath_enabled()
    )


def serves(module: nn.MultiheadAttention, call: Call) -> bool:
    """Whether PyTorch would take the call."""
    query, key, value = operands = call[:3]
    masks = [mask for mask in (call.key_padding_mask, call.attn_mask) if mask is not None]
    if not all(isinstance(tensor, Tensor) for tensor in (*operands, *masks)):
        return False
    if any(operand.is_nested for operand in operands):
        plain = module.batch_first and module.bias_k is None and not module.add_zero_attn
        return plain and query is key is value and query.dim() == 3 and not masks
    weight = module.out_proj.weight
    if (
        not query.dim() == key.dim() == value.dim() in (2, 3)
        or [each.shape[-1] for each in operands] != [module.embed_dim, module.kdim, module.vdim]
        or key.shape[:-1] != value.shape[:-1]
        or not (autocasting(weight) or all(each.dtype == weight.dtype for each in operands))
        or not all(mask.dtype == torch.bool or mask.is_floating_point() for mask in masks)
    ):
        return False

    *batch, queries = query.shape[:-1] if module.batch_first else query.shape[-2::-1]
    *others, keys = key.shape[:-1] if module.batch_first else key.shape[-2::-1]
    if call.key_padding_mask is not None and call.key_padding_mask.shape != (*batch, keys):
        return False
    if call.attn_mask is None:
        return batch == others and not call.is_causal
    heads = module.num_heads * (batch[0] if batch else 1)
    return batch == others and call.attn_mask.shape in ((queries, keys), (heads, queries, keys))


def padding_of(module: nn.MultiheadAttention, call: Call) -> attending.Padding:
    """In self-attention, `key_padding_mask` is that of the queries too."""
    query, key, hidden = call.query, call.key, call.key_padding_mask
    if query.is_nested:
        lengths = _lengths(query)
        real = real_rows((len(lengths), int(lengths.max())), lengths, query.device)
        return attending.Padding(real, real, cross=False)
    cross = query is not key and not _same(query, key)
    if hidden is None:
        return attending.Padding(None, None, cross)
    real = attending.visible(_as_mask(torch.atleast_2d(hidden), 0))
    extra = (module.bias_k is not None) + module.add_zero_attn
    keys = nn.functional.pad(real, (0, extra), value=True)
    return attending.Padding(None if cross else real, keys, cross)


def _same(query: Tensor, key: Tensor) -> bool:
    """Callers write `attention(norm(x), norm(x), ...)`, and checkpoints detach each argument."""
    alike = query.shape == key.shape and query.dtype == key.dtype
    return alike and torch.allclose(query.detach(), key.detach(), 0, 0, equal_nan=True)


def _batch_first(module: nn.MultiheadAttention, call: Call) -> tuple[Tensor, Tensor, Tensor]:
    """Query, key and value as `[B, rows, width]`. Those that were one tensor still are."""

    def arranged(rows: Tensor) -> Tensor:
        if rows.is_nested:
            return rows.to_padded_tensor(0.0)
        if rows.dim() == 2:
            return rows[None]
        return rows if module.batch_first else rows.transpose(0, 1)

    query = arranged(call.query)
    key = query if call.key is call.query else arranged(call.key)
    return query, key, key if call.value is call.key else arranged(call.value)


def _projected(
    module: nn.MultiheadAttention, query: Tensor, key: Tensor, value: Tensor, project: Project
) -> tuple[Tensor, ...]:
    weight, bias, width = module.in_proj_weight, module.in_proj_bias, module.embed_dim
    if weight is not None and query is key is value:
        return project("qkv", query, weight, bias).chunk(3, -1)
    if weight is None:
        names, weights = "q k v", (module.q_proj_weight, module.k_proj_weight, module.v_proj_weight)
    elif key is value:
        names, weights = "q kv", weight.split([width, 2 * width])
    else:
        names, weights = "q k v", weight.chunk(3)
    biases = [None] * 3 if bias is None else bias.split([each.shape[0] for each in weights])
    parts = tuple(map(project, names.split(), (query, key, value), weights, biases))
    return parts if len(parts) == 3 else (parts[0], *parts[1].chunk(2, -1))


def _extended(module: nn.MultiheadAttention, key: Tensor, value: Tensor) -> list[Tensor]:
    """With the rows that `add_bias_kv` and `add_zero_attn` append."""
    extended = []
    for rows, bias in (key, module.bias_k), (value, module.bias_v):
        if bias is not None:
            rows = torch.cat([rows, bias.to(rows.dtype).expand(rows.shape[0], 1, -1)], 1)
        extended.append(nn.functional.pad(rows, (0, 0, 0, 1)) if module.add_zero_attn else rows)
    return extended


def _as_mask(hides: Tensor, extra: int) -> Tensor:
    """The op's bool masks are True where a query attends, and the layer's where it does not."""
    hides = nn.functional.pad(hides, (0, extra)) if extra else hides
    return ~hides if hides.dtype == torch.bool else hides


def _lengths(nested: Tensor) -> Tensor:
    return torch.tensor([rows.shape[0] for rows in nested.unbind()])
