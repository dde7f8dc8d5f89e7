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
from absa_kernels.ops.attention.triton.rows import (
    CHUNK,
    Rows,
    inner_products,
    load_row,
    load_rows,
    row_at,
    store_rows,
)


@triton.jit
def logit_gradients(
    d_logits: tl.tensor,  # if PENALISED, it starts as the penalty's gradient for the weights
    d_bias: tl.tensor,
    weights: tl.tensor,
    cells: Cells,
    value_rows: Rows,
    d_context_rows: Rows,
    d_weights: tl.tensor,
    PENALISED: tl.constexpr,
    DV: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Fills the sentence's cells of `d_logits`, for all threads; masked ones with zero."""
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        weighted = tl.full([QUERIES, TOKENS], 0, tl.float32)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            if d_context_rows is None:
                total = tl.full([QUERIES, TOKENS], 0, tl.float32)
            else:
                total = inner_products(
                    cells, d_context_rows, value_rows, query, token, DV, PRECISION
                )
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
def add_query_rows(
    total: tl.tensor,
    factors: tl.tensor,  # shaped as the weights
    cells: Cells,
    query_rows: Rows,  # None is zero
    token: tl.tensor,
    column: tl.tensor,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """`total + factors[:, token].T @ query_rows[:, column]`."""
    if query_rows is not None:
        for first in range(0, cells.queries.length, QUERIES):
            query = first + tl.arange(0, QUERIES)
            tile = tl.load(factors + offsets(cells, query, token), inside(cells, query, token), 0.0)
            rows = load_rows(query_rows, query, attending(cells, query, token), column, WIDTH)
            total = dot(tl.trans(tile), rows, total, PRECISION)
    return total


@triton.jit
def dot_queries(
    d_query: tl.tensor,
    d_logits: tl.tensor,
    cells: Cells,
    key_rows: Rows,
    scale: tl.tensor,
    column: tl.tensor,
    D: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    d_query += cells.queries.start * D
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        total = tl.full([QUERIES, CHUNK], 0, tl.float32)
        seen = tl.full([QUERIES, TOKENS], False, tl.int1)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            real = unmasked(cells, query, token)
            tile = tl.load(d_logits + offsets(cells, query, token), real, 0.0)
            keys = load_rows(key_rows, token, flagged(cells.tokens, cells.mask, token), column, D)
            total = dot(tile, keys, total, PRECISION)
            seen |= real
        total = tl.where(any_of(seen, 1)[:, None], scale * total, 0.0)
        store_rows(d_query, query, cells.queries.length, column, total, D)


# Additive logits. The keys' gradient sums over queries, and the queries' over tokens. Each has a
# pass of its own that recomputes tanh, so that neither adds across warps in its inner loop.


@triton.jit
def _through_tanh(
    d_logits: tl.tensor,
    cells: Cells,
    query: tl.tensor,  # one position
    token: tl.tensor,
    summed: tl.tensor,  # [TOKENS, CHUNK]: key + query
) -> tuple[tl.tensor, tl.tensor]:
    """One query's `d_logit · tanh′` and `d_logit · tanh`."""
    row = d_logits + cells.origin + query * cells.pitch
    d_logit = tl.load(row + token[:, None], token[:, None] < cells.tokens.length, 0.0)
    hidden = tl.where(d_logit != 0, tanh(summed), 0.0)  # a query that attends nothing may be NaN
    return d_logit * (1.0 - hidden * hidden), d_logit * hidden


@triton.jit
def add_additive_to_keys(
    total: tl.tensor,
    d_logits: tl.tensor,
    cells: Cells,
    query_rows: Rows,
    key_rows: Rows,
    score: tl.tensor,
    token: tl.tensor,
    column: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    real = flagged(cells.tokens, cells.mask, token)
    keys = load_rows(key_rows, token, real, column, D).to(tl.float32)
    for query in range(0, cells.queries.length):
        if flagged(cells.queries, cells.query_mask, query):
            summed = keys + load_row(row_at(query_rows, query), column, D)
            total += _through_tanh(d_logits, cells, query, token, summed)[0]
    return total * load_row(score, column, D)


@triton.jit
def additive_queries(
    d_query: tl.tensor,  # or None
    d_logits: tl.tensor,
    cells: Cells,
    query_rows: Rows,
    key_rows: Rows,
    score: tl.tensor,
    column: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    """Stores these columns of the queries' gradient, and returns those of the score's."""
    d_score = tl.full([TOKENS, CHUNK], 0, tl.float32)
    for query in range(0, cells.queries.length):
        total = tl.full([TOKENS, CHUNK], 0, tl.float32)
        if flagged(cells.queries, cells.query_mask, query):
            query_row = load_row(row_at(query_rows, query), column, D)
            for first in range(0, cells.tokens.length, TOKENS):
                token = first + tl.arange(0, TOKENS)
                real = flagged(cells.tokens, cells.mask, token)
                summed = load_rows(key_rows, token, real, column, D).to(tl.float32) + query_row
                slope, height = _through_tanh(d_logits, cells, query, token, summed)
                total += slope
                d_score += height
        if d_query is not None:
            gradient = tl.sum(total * load_row(score, column, D), 0)
            store(d_query + (cells.queries.start + query) * D + column, gradient, column < D)
    return tl.sum(d_score, 0)
