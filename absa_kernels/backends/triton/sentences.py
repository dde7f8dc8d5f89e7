"""Finds sentences in a padded or ragged tensor, by the rules of `layout.spans.Spans`."""

from typing import NamedTuple

import triton
import triton.language as tl


class Span(NamedTuple):
    """A sentence's rows, and the padding that its program has to clear."""

    start: tl.tensor  # int64
    length: tl.tensor
    padding_start: tl.tensor  # int64. Ragged sentences each take an equal share of the tail.
    padding: tl.tensor


@triton.jit
def locate(
    sentence: tl.tensor,  # one index, or a block of consecutive ones that may run past the batch
    sentences: tl.tensor,
    lengths: tl.tensor,  # [B], unchecked; or None
    extent: tl.tensor,  # L, or N when ragged
    longest: tl.tensor,
    RAGGED: tl.constexpr,
) -> Span:
    if lengths is None:
        length = tl.where(sentence < sentences, extent, 0).to(tl.int64)
    else:
        length = _length(lengths, sentence, sentences, longest)

    if RAGGED:
        if len(sentence.shape) == 0:
            start, total = _add_lengths(lengths, sentence, sentences, longest)
        else:
            before, total = _add_lengths(lengths, tl.min(sentence, 0), sentences, longest)
            start = before + tl.cumsum(length, 0) - length
        start, total = tl.minimum(start, extent), tl.minimum(total, extent)
        length = tl.minimum(length, extent - start)
        share = ((extent - total).to(extent.dtype) - 1) // sentences + 1
        padding_start = tl.minimum(total + sentence.to(tl.int64) * share, extent)
        padding = tl.minimum(share, extent - padding_start)
    else:
        start = sentence.to(tl.int64) * extent
        padding_start = start + length
        padding = tl.where(sentence < sentences, extent - length, 0)
    return Span(start, length.to(extent.dtype), padding_start, padding.to(extent.dtype))


@triton.jit
def clear_padding(rows: tl.tensor, span: Span, width: tl.tensor) -> None:
    """Zeroes one sentence's padding in `rows [R, width]`."""
    rows += span.padding_start * width
    size = span.padding.to(tl.int64) * width
    for first in range(0, size, 1024):
        index = first + tl.arange(0, 1024).to(tl.int64)
        tl.store(rows + index, 0.0, index < size)


@triton.jit
def _length(
    lengths: tl.tensor, sentence: tl.tensor, sentences: tl.tensor, longest: tl.tensor
) -> tl.tensor:
    return tl.minimum(tl.maximum(tl.load(lengths + sentence, sentence < sentences, 0), 0), longest)


@triton.jit
def _add_lengths(
    lengths: tl.tensor, sentence: tl.tensor, sentences: tl.tensor, longest: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The rows before `sentence`, and in all. Each program adds them up, to save a launch."""
    before = tl.full([256], 0, tl.int64)
    total = tl.full([256], 0, tl.int64)
    for first in range(0, sentences, 256):
        other = first + tl.arange(0, 256)
        length = _length(lengths, other, sentences, longest)
        before += tl.where(other < sentence, length, 0)
        total += length
    return tl.sum(before, 0), tl.sum(total, 0)
