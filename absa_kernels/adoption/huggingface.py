"""Calls of the attention interface of Hugging Face's transformers, on the tiles.

A model makes its masks for its implementation of attention, and each of those reads a missing
mask in its own way. `read` brings them all to one form.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from absa_kernels.adoption import attending
from absa_kernels.core.precision import widen
from absa_kernels.ops.sdpa.calls import inputs

_SINKS = "s_aux", "sinks"
_SELECTIONS = "indices", "block_indices"  # of keys, which only "eager" and "sdpa" get as a mask
_UNDERSTOOD = {"dropout", "scaling", "is_causal", "softcap", "position_bias", "sliding_window"}


class Call(NamedTuple):
    query: Tensor  # [B, heads, K, D]
    key: Tensor  # [B, groups, L, D]
    value: Tensor  # [B, groups, L, Dv]
    mask: Tensor | None  # four dimensions: a bias, or bool and True where a query attends
    causal: bool  # whether query k also attends only to the keys up to k
    with_weights: bool
    options: dict[str, Any]  # the keywords


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    *,
    run: attending.Run = attending.unpenalised,
    **options: Any,
) -> tuple[Tensor, Tensor | None]:
    """What the implementation "sdpa" gives: `[B, K, heads, Dv]`, and no weights."""
    options |= {"dropout": dropout, "scaling": scaling, "is_causal": is_causal}
    return compute(read("sdpa", module, query, key, value, attention_mask, **options), run)


def serves(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> bool:
    """Whether `attend` can stand in for "sdpa"."""
    plain = all(options.get(name) is None for name in ("softcap", *_SINKS))
    return plain and query.dim() == key.dim() == value.dim() == 4


def read(
    implementation: str,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any = None,
    **options: Any,
) -> Call:
    if query.shape[0] != key.shape[0]:  # learned queries are shared
        sentences = max(query.shape[0], key.shape[0])
        query, key, value = (rows.expand(sentences, -1, -1, -1) for rows in (query, key, value))
    mask, causal = attention_mask, options.get("is_causal")
    causal = getattr(module, "is_causal", True) if causal is None else causal
    if "flash" in implementation:
        mask, causal = _flash_mask(query, key, mask, causal, options)
    elif mask is None:
        causal = causal and implementation == "sdpa" and query.shape[2] > 1
    elif isinstance(mask, Tensor):
        mask, causal = mask[(None,) * (4 - mask.dim())], False
    else:
        mask, causal = _flex_mask(query, key, mask), False
    return Call(query, key, value, mask, bool(causal), implementation == "eager", options)


def compute(call: Call, run: attending.Run = attending.unpenalised) -> tuple[Tensor, Tensor | None]:
    options = call.options
    x = inputs(call.query, call.key, call.value, None, 0.0, call.causal, options.get("scaling"))
    if (cap := options.get("softcap")) is not None:  # the logits are stored, and become the bias
        products = widen(x.query) @ attending.for_each_head(widen(x.key), x.query).mT
        x = x._replace(bias=cap * torch.tanh(widen(products) * (x.scale / cap)), scale=0.0)
    x = attending.with_masks(x, options.get("position_bias"), call.mask)
    x = x._replace(with_weights=call.with_weights)
    output, weights = attending.attend(x, options.get("dropout", 0.0), run)
    return output.transpose(1, 2).contiguous(), weights


def obstacle(implementation: str, stock: Callable[..., Any], call: Call) -> str | None:
    """Why `compute` would not give what the model's own function, `stock`, gives."""
    given = {name for name, option in call.options.items() if option is not None}
    if given.intersection(_SINKS):
        return "it has attention sinks, so its weights do not add up to 1"
    if implementation == "eager":  # each model has its own
        unknown = given & set(inspect.signature(stock).parameters) - _UNDERSTOOD
        return f"its attention takes {', '.join(sorted(unknown))}" if unknown else None
    fused = implementation == "flex_attention" or "flash" in implementation
    if implementation == "sdpa" or (fused and not given.intersection(_SELECTIONS)):
        return None
    return f'it runs on "{implementation}"; call model.set_attn_implementation("sdpa") first'


@functools.lru_cache(1024)
def uses_interface(kind: Any) -> bool:
    """Whether a method of this class of modules looks up an attention function."""
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    methods = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    names = [method.__code__.co_names for method in methods if inspect.isfunction(method)]
    return any("ALL_ATTENTION_FUNCTIONS" in each and "get_interface" in each for each in names)


def padding_of(name: str, module: nn.Module, call: Call) -> attending.Padding:
    """A key is real if any query sees it. In self-attention a query is real if its own key is."""
    cross = bool(
        getattr(module, "is_cross_attention", False)
        or attending.CROSS.search(f"{name} {type(module).__name__}")
    )
    (sentences, _, queries, _), keys = call.query.shape, call.key.shape[2]
    decodes = getattr(module, "is_causal", False) or getattr(module, "is_decoder", False)
    has_cache = decodes and not cross and keys > queries
    if call.mask is None:
        if not call.causal or keys <= queries:
            return attending.Padding(None, None, cross, has_cache)
        filled = torch.arange(keys, device=call.key.device) < queries  # of a static cache
        return attending.Padding(None, filled.expand(sentences, -1), cross)

    seen = attending.visible(call.mask).any(1)  # [B|1, K|1, L]
    real = seen.any(1).expand(sentences, keys)
    if not has_cache:
        return attending.Padding(real if keys == queries and not cross else None, real, cross)
    # The keys begin with a cache, and may end with its unfilled part. No query sees past its own.
    own = torch.arange(queries, device=real.device)
    last = (seen.any(0) * torch.arange(keys, device=real.device)).amax(1)
    past = (last - own).max().clamp(0, keys - queries)
    return attending.Padding(real[:, own + past], real, cross, bool(past))


def _flash_mask(
    query: Tensor, key: Tensor, real: Tensor | None, causal: bool, options: dict[str, Any]
) -> tuple[Tensor | None, bool]:
    """Flash attention gets the real keys `[B, L]`, and all else as options."""
    queries, window = query.shape[2], options.get("sliding_window")
    keys = key.shape[2] if real is None else real.shape[1]  # a static cache has more
    column = torch.arange(key.shape[2], device=key.device)
    row = torch.arange(keys - queries, keys, device=key.device)[:, None]
    masks = []
    if real is not None:
        masks.append(nn.functional.pad(real.bool(), (0, len(column) - keys))[:, None, None])
    elif (sequence := _packed(query, key, options)) is not None:
        masks.append(sequence[0][:, None] == sequence[1])
    if window is not None:
        before, after = (window - 1, window - 1) if isinstance(window, int) else window
        masks += [row - column <= before] if before >= 0 else []
        masks += [column - row <= after] if after >= 0 else []
    if causal and (masks or keys != queries):
        masks.append(column <= row)
    if not masks:
        return None, causal
    mask = torch.stack(torch.broadcast_tensors(*masks)).all(0)
    return mask[(None,) * (4 - mask.dim())], False


def _packed(query: Tensor, key: Tensor, options: dict[str, Any]) -> tuple[Tensor, ...] | None:
    """The sequence of each query and of each key, if one row holds several."""
    if options.get("cu_seq_lens_q") is not None:
        return tuple(
            torch.bucketize(torch.arange(rows.shape[2], device=rows.device), starts, right=True)
            for rows, starts in ((query, options["cu_seq_lens_q"]), (key, options["cu_seq_lens_k"]))
        )
    positions = options.get("position_ids")
    if positions is None or positions.shape != (1, key.shape[2]) or query.shape[0] != 1:
        return None
    sequence = (positions[0] == positions.min()).cumsum(0)
    return (sequence, sequence) if sequence[-1] > 1 else None


def _flex_mask(query: Tensor, key: Tensor, blocks: Any) -> Tensor:
    from torch.nn.attention.flex_attention import create_mask

    sentences, heads = blocks.shape[:2]
    return create_mask(blocks.mask_mod, sentences, heads, query.shape[2], key.shape[2], key.device)
