"""The kernels of `attention_penalty`: one program for each sentence."""

import triton.language as tl

from absa_kernels.backends.triton.cells import (
    QUERIES,
    TOKENS,
    Cells,
    clear_cells,
    inside,
    offsets,
    place,
    unmasked,
)
from absa_kernels.backends.triton.launch import kernel
from absa_kernels.backends.triton.numerics import store
from absa_kernels.backends.triton.sentences import locate
from absa_kernels.ops.penalty.triton.terms import Terms, penalty_gradient, penalty_value


@kernel
def penalty_forward(
    penalty: tl.tensor,  # [B] float32
    weights: tl.tensor,  # [B, K, L] or [K, N]
    lengths: tl.tensor,  # from here to `where`, as in Inputs
    mask: tl.tensor,
    query_mask: tl.tensor,
    pooled: tl.tensor,
    overlapping: tl.tensor,
    target: tl.tensor,
    where: tl.tensor,
    longest: tl.tensor,
    extent: tl.tensor,  # L or N
    query_extent: tl.tensor,  # K
    RAGGED: tl.constexpr,
    KIND: tl.constexpr,
) -> None:
    sentence, sentences = tl.program_id(0), tl.num_programs(0)
    tokens = locate(sentence, sentences, lengths, extent, longest, RAGGED)
    queries = locate(sentence, sentences, None, query_extent, query_extent, False)
    cells = Cells(queries, tokens, query_mask, mask, None, *place(queries, tokens, extent, RAGGED))
    terms = Terms(weights, pooled, overlapping, target, where)
    tl.store(penalty + sentence, penalty_value(cells, terms, sentence, KIND))


@kernel
def penalty_backward(
    d_penalty: tl.tensor,  # [B] float32
    d_weights: tl.tensor,
    scratch: tl.tensor,  # as the weights, float32
    weights: tl.tensor,  # from here on, as in `penalty_forward`
    lengths: tl.tensor,
    mask: tl.tensor,
    query_mask: tl.tensor,
    pooled: tl.tensor,
    overlapping: tl.tensor,
    target: tl.tensor,
    where: tl.tensor,
    longest: tl.tensor,
    extent: tl.tensor,
    query_extent: tl.tensor,
    RAGGED: tl.constexpr,
    KIND: tl.constexpr,
) -> None:
    sentence, sentences = tl.program_id(0), tl.num_programs(0)
    tokens = locate(sentence, sentences, lengths, extent, longest, RAGGED)
    queries = locate(sentence, sentences, None, query_extent, query_extent, False)
    cells = Cells(queries, tokens, query_mask, mask, None, *place(queries, tokens, extent, RAGGED))
    terms = Terms(weights, pooled, overlapping, target, where)
    penalty_gradient(cells, terms, sentence, tl.load(d_penalty + sentence), scratch, KIND)

    for first_query in range(0, queries.length, QUERIES):
        query = first_query + tl.arange(0, QUERIES)
        for first in range(0, tokens.length, TOKENS):
            token = first + tl.arange(0, TOKENS)
            at = offsets(cells, query, token)
            gradient = tl.load(scratch + at, unmasked(cells, query, token), 0.0)
            store(d_weights + at, gradient, inside(cells, query, token))
    clear_cells(d_weights, cells)
