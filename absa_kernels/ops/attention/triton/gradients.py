"""The phases of attention's backward kernel."""

import triton
import triton.language as tl

from absa_kernels.backends.triton.cells import (
    QUERIES,
    TOKENS,
    Cells,
    attending,
    flagged,
    inside,
    offsets,
    unmasked,
)
from absa_kernels.backends.triton.numerics import any_of, dot, only_if, store, tanh
from absa_kernels.ops.attention.triton import rows
from absa_kernels.ops.attention.triton.rows import CHUNK, Rows, Sentence


@triton.jit
def of_logits(
    d_logits: tl.tensor,  # if PENALISED, it starts as the penalty's gradient for the weights
    d_bias: tl.tensor,
    weights: tl.tensor,
    x: Sentence,
    d_context: Rows,
    d_weights: tl.tensor,
    PENALISED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fills the sentence's cells of `d_logits`, for all threads; masked ones with zero."""
    cells = x.cells
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        weighted = tl.full([QUERIES, TOKENS], 0, tl.float32)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            if d_context is None:
                total = tl.full([QUERIES, TOKENS], 0, tl.float32)
            else:
                total = rows.inner_products(cells, d_context, x.value, query, token, PRECISION)
            at, real = offsets(cells, query, token), unmasked(cells, query, token)
            if d_weights is not None:
                total += tl.load(d_weights + at, real, 0.0).to(tl.float32)
            if PENALISED:
                total += tl.load(d_logits + at, real, 0.0)
                tl.debug_barrier()
            tl.store(d_logits + at, total, real)
            weighted += tl.where(real, total * tl.load(weights + at, real, 0.0), 0.0)
        mean = tl.sum(weighted, 1)
        tl.debug_barrier()

        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            at, real = offsets(cells, query, token), unmasked(cells, query, token)
            centred = tl.load(d_logits + at, real, 0.0) - mean[:, None]
            tile = tl.where(real, centred * tl.load(weights + at, real, 0.0), 0.0)
            own = inside(cells, query, token)
            tl.debug_barrier()
            tl.store(d_logits + at, tile, own)
            if d_bias is not None:
                store(d_bias + at, tile, only_if(tl.program_id(1) == 0, own))
    tl.debug_barrier()


@triton.jit
def add_product(
    total: tl.tensor,
    factors: tl.tensor,  # shaped as the weights
    cells: Cells,
    query_rows: Rows,  # None is zero
    token: tl.tensor,
    column: tl.tensor,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """`total + factors[:, token].T @ query_rows[:, column]`."""
    if query_rows is not None:
        for first in range(0, cells.queries.length, QUERIES):
            query = first + tl.arange(0, QUERIES)
            tile = tl.load(factors + offsets(cells, query, token), inside(cells, query, token), 0.0)
            right = rows.load_rows(query_rows, query, attending(cells, query, token), column)
            total = dot(tl.trans(tile), right, total, PRECISION)
    return total


@triton.jit
def of_dot_queries(
    d_query: Rows, d_logits: tl.tensor, x: Sentence, column: tl.tensor, PRECISION: tl.constexpr
) -> None:
    cells = x.cells
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        total = tl.full([QUERIES, CHUNK], 0, tl.float32)
        seen = tl.full([QUERIES, TOKENS], False, tl.int1)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            real = unmasked(cells, query, token)
            tile = tl.load(d_logits + offsets(cells, query, token), real, 0.0)
            total = dot(tile, rows.load_tokens(x.key, cells, token, column), total, PRECISION)
            seen |= real
        total = tl.where(any_of(seen, 1)[:, None], x.scale * total, 0.0)
        rows.store_rows(d_query, cells.queries, query, column, total)


# Additive logits. The keys' gradient sums over queries, and the queries' over tokens. Each has a
# pass of its own that recomputes tanh, so that neither adds across warps in its inner loop.


@triton.jit
def _through_tanh(
    d_logits: tl.tensor, cells: Cells, query: tl.tensor, token: tl.tensor, summed: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """One query's `d_logit · tanh′` and `d_logit · tanh`, of key + query, which is `summed`."""
    row = d_logits + cells.origin + query * cells.pitch
    d_logit = tl.load(row + token[:, None], token[:, None] < cells.tokens.length, 0.0)
    hidden = tl.where(d_logit != 0, tanh(summed), 0.0)  # a query that attends nothing may be NaN
    return d_logit * (1.0 - hidden * hidden), d_logit * hidden


@triton.jit
def of_additive_keys(
    d_logits: tl.tensor, x: Sentence, token: tl.tensor, column: tl.tensor
) -> tl.tensor:
    cells, total = x.cells, tl.full([TOKENS, CHUNK], 0, tl.float32)
    keys = rows.load_tokens(x.key, cells, token, column).to(tl.float32)
    for query in range(0, cells.queries.length):
        if flagged(cells.queries, cells.query_mask, query):
            summed = keys + rows.load_row(rows.row_at(x.query, query), column, x.key.width)
            total += _through_tanh(d_logits, cells, query, token, summed)[0]
    return total * rows.load_row(x.score, column, x.key.width)


@triton.jit
def of_additive_queries(
    d_query: Rows, d_logits: tl.tensor, x: Sentence, column: tl.tensor
) -> tl.tensor:
    """Stores these columns of `d_query`, unless that is None, and returns those of `d_score`."""
    cells, width = x.cells, x.key.width
    d_score = tl.full([TOKENS, CHUNK], 0, tl.float32)
    for query in range(0, cells.queries.length):
        total = tl.full([TOKENS, CHUNK], 0, tl.float32)
        if flagged(cells.queries, cells.query_mask, query):
            query_row = rows.load_row(rows.row_at(x.query, query), column, width)
            for first in range(0, cells.tokens.length, TOKENS):
                token = first + tl.arange(0, TOKENS)
                summed = rows.load_tokens(x.key, cells, token, column).to(tl.float32) + query_row
                slope, height = _through_tanh(d_logits, cells, query, token, summed)
                total += slope
                d_score += height
        if d_query is not None:
            gradient = tl.sum(total * rows.load_row(x.score, column, width), 0)
            store(rows.row_at(d_query, query) + column, gradient, column < width)
    return tl.sum(d_score, 0)
