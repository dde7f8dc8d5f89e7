"""One sentence's penalty and its gradient, as device functions for this op and for attention.

Pooling keeps M's shape here. Each of n pooled rows is replaced by their mean, and has a share of
1/n in every sum over rows; any other row has a share of 1, or of 0 if it is no row of M.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from absa_kernels.backends.triton.cells import (
    QUERIES,
    TOKENS,
    Cells,
    flagged,
    inside,
    offsets,
    unmasked,
)
from absa_kernels.backends.triton.numerics import any_of, only_if
from absa_kernels.ops.penalty import kinds

SPARSE = tl.constexpr(kinds.SPARSE)
SUPERVISED = tl.constexpr(kinds.SUPERVISED)


class Terms(NamedTuple):
    """Pointers to whole tensors. All but the first may be None."""

    weights: tl.tensor
    pooled: tl.tensor
    overlapping: tl.tensor
    target: tl.tensor
    where: tl.tensor


@triton.jit
def penalty_value(cells: Cells, terms: Terms, sentence: tl.tensor, KIND: tl.constexpr) -> tl.tensor:
    if KIND == SUPERVISED:
        value = _supervised(cells, terms)
    else:
        pooled_share = _pooled_share(cells, terms)
        if KIND == SPARSE or _overlaps(terms, sentence):
            value = _sparse(cells, terms, pooled_share)
        else:
            value = _orthogonal(cells, terms, pooled_share)
    return value


@triton.jit
def penalty_gradient(
    cells: Cells,
    terms: Terms,
    sentence: tl.tensor,
    upstream: tl.tensor,
    into: tl.tensor,
    KIND: tl.constexpr,
) -> None:
    """Fills the sentence's cells of `into`, float32, for all threads; masked ones with anything."""
    if KIND == SUPERVISED:
        _supervised_gradient(cells, terms, upstream, into)
    else:
        pooled_share = _pooled_share(cells, terms)
        if KIND == SPARSE or _overlaps(terms, sentence):
            _sparse_gradient(cells, terms, pooled_share, upstream, into)
        else:
            _orthogonal_gradient(cells, terms, pooled_share, upstream, into)
    tl.debug_barrier()


@triton.jit
def _overlaps(terms: Terms, sentence: tl.tensor) -> tl.tensor:
    return terms.overlapping is not None and tl.load(terms.overlapping + sentence) != 0


# The rows of M.


@triton.jit
def _weights(cells: Cells, terms: Terms, query: tl.tensor, token: tl.tensor) -> tl.tensor:
    real = unmasked(cells, query, token)
    return tl.load(terms.weights + offsets(cells, query, token), real, 0.0).to(tl.float32)


@triton.jit
def _present(cells: Cells, terms: Terms, query: tl.tensor) -> tl.tensor:
    """Whether each query has any weight that is not zero."""
    nonzero = tl.full([QUERIES, TOKENS], False, tl.int1)
    for first in range(0, cells.tokens.length, TOKENS):
        nonzero |= _weights(cells, terms, query, first + tl.arange(0, TOKENS)) != 0
    return any_of(nonzero, 1)


@triton.jit
def _pooled_share(cells: Cells, terms: Terms) -> tl.tensor:
    count = tl.full([QUERIES], 0, tl.float32)
    if terms.pooled is not None:
        for first in range(0, cells.queries.length, QUERIES):
            query = first + tl.arange(0, QUERIES)
            pooled = flagged(cells.queries, terms.pooled, query)
            count += (pooled & _present(cells, terms, query)).to(tl.float32)
    return 1.0 / tl.maximum(tl.sum(count, 0), 1.0)


@triton.jit
def _shares(cells: Cells, terms: Terms, pooled_share: tl.tensor, query: tl.tensor) -> tl.tensor:
    shares = _present(cells, terms, query).to(tl.float32)
    if terms.pooled is not None:
        shares *= tl.where(flagged(cells.queries, terms.pooled, query), pooled_share, 1.0)
    return shares


@triton.jit
def _rows(
    cells: Cells, terms: Terms, pooled_share: tl.tensor, query: tl.tensor, token: tl.tensor
) -> tl.tensor:
    rows = _weights(cells, terms, query, token)
    if terms.pooled is not None:
        pool = tl.full([QUERIES, TOKENS], 0, tl.float32)
        for first in range(0, cells.queries.length, QUERIES):
            other = first + tl.arange(0, QUERIES)
            member = flagged(cells.queries, terms.pooled, other)
            pool += tl.where(member[:, None], _weights(cells, terms, other, token), 0.0)
        pooled = flagged(cells.queries, terms.pooled, query)
        rows = tl.where(pooled[:, None], tl.sum(pool, 0)[None, :] * pooled_share, rows)
    return rows


# Sparse.


@triton.jit
def _excess(cells: Cells, terms: Terms, pooled_share: tl.tensor, query: tl.tensor) -> tl.tensor:
    """Σ α² − 1 for each row."""
    squares = tl.full([QUERIES, TOKENS], 0, tl.float32)
    for first in range(0, cells.tokens.length, TOKENS):
        rows = _rows(cells, terms, pooled_share, query, first + tl.arange(0, TOKENS))
        squares += rows * rows
    return tl.sum(squares, 1) - 1.0


@triton.jit
def _sparse(cells: Cells, terms: Terms, pooled_share: tl.tensor) -> tl.tensor:
    total = tl.full([QUERIES], 0, tl.float32)
    for first in range(0, cells.queries.length, QUERIES):
        query = first + tl.arange(0, QUERIES)
        excess = _excess(cells, terms, pooled_share, query)
        total += _shares(cells, terms, pooled_share, query) * tl.abs(excess)
    return tl.sum(total, 0)


@triton.jit
def _sparse_gradient(
    cells: Cells, terms: Terms, pooled_share: tl.tensor, upstream: tl.tensor, into: tl.tensor
) -> None:
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        excess = _excess(cells, terms, pooled_share, query)
        sign = (excess > 0).to(tl.float32) - (excess < 0).to(tl.float32)
        factor = 2.0 * upstream * sign * _shares(cells, terms, pooled_share, query)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            gradient = factor[:, None] * _rows(cells, terms, pooled_share, query, token)
            tl.store(into + offsets(cells, query, token), gradient, inside(cells, query, token))


# Orthogonal. Its products are small and M Mᵀ − I cancels, so they never use TF32.


@triton.jit
def _residual(
    cells: Cells, terms: Terms, pooled_share: tl.tensor, query: tl.tensor, other: tl.tensor
) -> tl.tensor:
    """A tile of M Mᵀ − I."""
    gram = tl.full([QUERIES, QUERIES], 0, tl.float32)
    for first in range(0, cells.tokens.length, TOKENS):
        token = first + tl.arange(0, TOKENS)
        rows = _rows(cells, terms, pooled_share, query, token)
        columns = tl.trans(_rows(cells, terms, pooled_share, other, token))
        gram = tl.dot(rows, columns, gram, input_precision="ieee")
    same = query[:, None] == other[None, :]
    if terms.pooled is not None:
        pooled = flagged(cells.queries, terms.pooled, query)
        same |= pooled[:, None] & flagged(cells.queries, terms.pooled, other)[None, :]
    return gram - same.to(tl.float32)


@triton.jit
def _orthogonal(cells: Cells, terms: Terms, pooled_share: tl.tensor) -> tl.tensor:
    total = tl.full([QUERIES], 0, tl.float32)
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        squares = tl.full([QUERIES, QUERIES], 0, tl.float32)
        for first_other in range(0, cells.queries.length, QUERIES):
            other = first_other + tl.arange(0, QUERIES)
            residual = _residual(cells, terms, pooled_share, query, other)
            squares += residual * residual * _shares(cells, terms, pooled_share, other)[None, :]
        total += tl.sum(squares, 1) * _shares(cells, terms, pooled_share, query)
    return tl.sqrt_rn(tl.sum(total, 0))


@triton.jit
def _orthogonal_gradient(
    cells: Cells, terms: Terms, pooled_share: tl.tensor, upstream: tl.tensor, into: tl.tensor
) -> None:
    """2 G M / |G|, for G = M Mᵀ − I."""
    norm = _orthogonal(cells, terms, pooled_share)
    scale = tl.where(norm == 0, 0.0, 2.0 * upstream / norm)
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        factor = scale * _shares(cells, terms, pooled_share, query)
        for first_other in range(0, cells.queries.length, QUERIES):
            other = first_other + tl.arange(0, QUERIES)
            mixture = _residual(cells, terms, pooled_share, query, other)
            mixture *= factor[:, None] * _shares(cells, terms, pooled_share, other)[None, :]
            for first in range(0, cells.tokens.length, TOKENS):
                token = first + tl.arange(0, TOKENS)
                pointers, own = into + offsets(cells, query, token), inside(cells, query, token)
                total = tl.load(pointers, only_if(first_other > 0, own), 0.0)
                rows = _rows(cells, terms, pooled_share, other, token)
                total = tl.dot(mixture, rows, total, input_precision="ieee")
                tl.debug_barrier()
                tl.store(pointers, total, own)
            tl.debug_barrier()


# Supervised.


@triton.jit
def _error(
    cells: Cells, terms: Terms, present: tl.tensor, query: tl.tensor, token: tl.tensor
) -> tl.tensor:
    """α − target where that counts, and zero elsewhere."""
    at = offsets(cells, query, token)
    counted = unmasked(cells, query, token) & present[:, None]
    counted &= tl.load(terms.where + at, counted, 0) != 0
    weights = tl.load(terms.weights + at, counted, 0.0).to(tl.float32)
    return weights - tl.load(terms.target + at, counted, 0.0)


@triton.jit
def _supervised(cells: Cells, terms: Terms) -> tl.tensor:
    squares = tl.full([QUERIES, TOKENS], 0, tl.float32)
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        present = _present(cells, terms, query)
        for first in range(0, cells.tokens.length, TOKENS):
            error = _error(cells, terms, present, query, first + tl.arange(0, TOKENS))
            squares += error * error
    return tl.sum(tl.sum(squares, 1), 0)


@triton.jit
def _supervised_gradient(cells: Cells, terms: Terms, upstream: tl.tensor, into: tl.tensor) -> None:
    for first_query in range(0, cells.queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        present = _present(cells, terms, query)
        for first in range(0, cells.tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            gradient = 2.0 * upstream * _error(cells, terms, present, query, token)
            tl.store(into + offsets(cells, query, token), gradient, inside(cells, query, token))
