"""`scaled_dot_product_attention`, with PyTorch's arguments and its own."""

from typing import overload

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.layout.checks import (
    ArgumentTypeError,
    Lengths,
)
from absa_kernels.ops.penalty import kinds
from absa_kernels.ops.sdpa import delegation
from absa_kernels.ops.sdpa.calls import attend, inputs
from absa_kernels.ops.sdpa.folding import fold, leading_dimensions


@overload
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = ...,
    dropout_p: float = ...,
    is_causal: bool = ...,
    *,
    scale: float | None = ...,
    enable_gqa: bool = ...,
    lengths: Lengths | None = ...,
    query_lengths: Lengths | None = ...,
    penalty: None = ...,
) -> Tensor: ...


@overload
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = ...,
    dropout_p: float = ...,
    is_causal: bool = ...,
    *,
    scale: float | None = ...,
    enable_gqa: bool = ...,
    lengths: Lengths | None = ...,
    query_lengths: Lengths | None = ...,
    penalty: kinds.Penalty,
) -> tuple[Tensor, Tensor]: ...


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    lengths: Lengths | None = None,
    query_lengths: Lengths | None = None,
    penalty: kinds.Penalty | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """PyTorch's function of this name, with padding that costs nothing and with penalties.

    The weights are never stored, except for `Supervised` and for `Orthogonal` between queries.

    `pooled` stores them too. Views are read where they lie, and the output is laid out as the query
    is. A mask of up to four dimensions is not expanded, and nor is its gradient. Keys that it hides
    still count in the positions of `Guided`. A teacher in another dtype than a half-precision
    student makes the call run in float32.

    Args:
        query: `[B, heads, K, D]`. As in PyTorch, any leading dimensions do, and they broadcast.
        key: `[B, heads, L, D]`.
        value: `[B, heads, L, Dv]`.
        attn_mask: broadcasts to `[B, heads, K, L]`. A bool mask is True where a query attends. A
            float one is added to the logits, and can have a gradient.
        dropout_p: the probability that a weight is dropped. The seed comes from PyTorch's
            generator, but the mask is not the one that PyTorch would draw.
        is_causal: whether query k attends only to the keys up to k.
        scale: multiplies the products. It defaults to 1/√D.
        enable_gqa: lets `key` and `value` have fewer heads, each shared by consecutive queries'.
        lengths: `[B]`, the number of real keys in each sentence.
        query_lengths: `[B]`, the number of real queries. The others give zeros.
        penalty: is taken of the weights before dropout, and summed over heads and real queries.

    Returns:
        The output `[B, heads, K, Dv]`. With a penalty, also its value `[B]`, in at least float32.

    Raises:
        ValueError: an argument has a wrong shape or device, or a length is out of range.
        TypeError: an argument has a wrong type or dtype.

    Example:
        >>> words = torch.randn(2, 4, 9, 16)
        >>> output, entropy = scaled_dot_product_attention(
        ...     words, words, words, lengths=[9, 4], query_lengths=[9, 4], penalty=Entropy()
        ... )
        >>> output.shape, entropy.shape
        (torch.Size([2, 4, 9, 16]), torch.Size([2]))
    """
    extended = penalty is not None or lengths is not None or query_lengths is not None
    if not extended and delegation.is_better(query, key, value, attn_mask, dropout_p):
        backends.record("torch")
        return delegation.PYTORCHS(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )

    leading = leading_dimensions(query, key, value, enable_gqa)
    if not isinstance(is_causal, bool | torch.SymBool):
        raise ArgumentTypeError(f"is_causal must be a bool, not {type(is_causal).__name__}")
    if attn_mask is not None:
        attn_mask = delegation.written_out(attn_mask, query.device)
    flash = len(leading) == 1 and delegation.has_flash_in_3d(query, key, value, dropout_p)
    if len(leading) != 2 or not query.shape[:-2] == key.shape[:-2] == value.shape[:-2]:
        query, key, value, attn_mask, penalty = fold(leading, query, key, value, attn_mask, penalty)
    x = inputs(query, key, value, attn_mask, dropout_p, is_causal, scale)
    if extended:
        x = x._replace(lengths=lengths, query_lengths=query_lengths)  # type: ignore[arg-type]
    output, _, penalties = attend(x, penalty)
    if len(leading) != 2 or output.shape[3] != query.shape[3]:
        # Where PyTorch has no flash attention, its result is contiguous and may be edited.
        output = output.reshape(*leading, *output.shape[2:])
        output = output.clone(memory_format=None if flash else torch.contiguous_format)
    return output if penalties is None else (output, penalties)
