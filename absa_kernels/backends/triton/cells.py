"""Addresses one sentence's cells, `[queries, tokens]`, in tensors shaped as attention weights.

`query` and `token` are blocks of positions within the sentence.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton.numerics import any_of
from absa_kernels.backends.triton.sentences import Span, clear_padding

QUERIES = tl.constexpr(16)  # in a tile: the fewest that tl.dot can sum over
TOKENS = tl.constexpr(32)


class Cells(NamedTuple):
    queries: Span
    tokens: Span
    query_mask: tl.tensor  # these three point to whole tensors, or are None
    mask: tl.tensor
    bias: tl.tensor
    origin: tl.tensor  # the offset of the first query's first token
    pitch: tl.tensor  # from one query to the next
    gap_start: tl.tensor  # the columns of padding to clear beside each query, from the origin
    gap: tl.tensor


@triton.jit
def place(
    queries: Span, tokens: Span, pitch: tl.tensor, SIDE_BY_SIDE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """`origin, pitch, gap_start, gap`. Sentences lie side by side in `[K, N]`, or else stacked."""
    if SIDE_BY_SIDE:
        origin, gap_start, gap = tokens.start, tokens.padding_start - tokens.start, tokens.padding
    else:
        origin, gap_start, gap = queries.start * pitch, tokens.length, pitch - tokens.length
    return origin, pitch.to(tl.int64), gap_start, gap


@triton.jit
def offsets(cells: Cells, query: tl.tensor, token: tl.tensor) -> tl.tensor:
    return cells.origin + query[:, None] * cells.pitch + token[None, :]


@triton.jit
def inside(cells: Cells, query: tl.tensor, token: tl.tensor) -> tl.tensor:
    return (query < cells.queries.length)[:, None] & (token < cells.tokens.length)[None, :]


@triton.jit
def flagged(span: Span, flags: tl.tensor, position: tl.tensor) -> tl.tensor:
    """Whether each position is within the span and, unless `flags` is None, flagged there."""
    found = position < span.length
    if flags is not None:
        found &= tl.load(flags + span.start + position, found, 0) != 0
    return found


@triton.jit
def unmasked(cells: Cells, query: tl.tensor, token: tl.tensor) -> tl.tensor:
    """The cells of a real query and a real token, unless their bias is -inf."""
    real_query = flagged(cells.queries, cells.query_mask, query)
    real = real_query[:, None] & flagged(cells.tokens, cells.mask, token)[None, :]
    if cells.bias is not None:
        bias = tl.load(cells.bias + offsets(cells, query, token), real, 0.0)
        real &= bias.to(tl.float32) != -float("inf")
    return real


@triton.jit
def attending(cells: Cells, query: tl.tensor, token: tl.tensor) -> tl.tensor:
    """The real queries, less those that the bias keeps from all of these tokens."""
    if cells.bias is None:
        found = flagged(cells.queries, cells.query_mask, query)
    else:
        found = any_of(unmasked(cells, query, token), 1)
    return found


@triton.jit
def clear_cells(weights: tl.tensor, cells: Cells) -> None:
    """Zeroes the sentence's padding in a tensor shaped as the weights."""
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        for first in range(0, cells.gap, TOKENS):
            column = first + tl.arange(0, TOKENS)
            own = (query < cells.queries.length)[:, None] & (column < cells.gap)[None, :]
            tl.store(weights + cells.gap_start + offsets(cells, query, column), 0.0, own)
    clear_padding(weights, cells.queries, cells.pitch)
