"""A text in pieces, each with the attention that it got."""

from collections.abc import Sequence
from typing import NamedTuple

from absa.data.schema import UNKNOWN, Schema
from absa.data.tokens import Token
from absa.io.escaping import visible
from absa.readers.records import Span

FULL = 0.6  # the weight that gets the deepest shade


class Piece(NamedTuple):
    """A token, or what lies between two. `text` has no control characters."""

    text: str
    weight: float | None = None
    in_term: bool = False
    unknown: bool = False


def pieces(
    text: str,
    tokens: Sequence[Token],
    weights: Sequence[float] | None,
    schema: Schema,
    term: Span | None = None,
) -> list[Piece]:
    ids = schema.word_ids(token.word for token in tokens)
    first, last = term or (0, 0)
    result, done = [], 0
    for i, (_, start, end) in enumerate(tokens):
        weight, in_term = weights[i] if weights else None, first <= start < last
        result.append(Piece(visible(text[done:start]), in_term=in_term and start > first))
        unknown = ids[i] == UNKNOWN and not schema.encoder
        result.append(Piece(visible(text[start:end]), weight, in_term, unknown))
        done = end
    result.append(Piece(visible(text[done:])))
    return [piece for piece in result if piece.text]


def depth(weight: float) -> float:
    """From 0 to 1, on one scale for every row, so that diffuse attention looks pale."""
    return min(weight / FULL, 1) ** 0.75
