"""Sentences as a linear model reads them: character n-grams, and pooled word vectors."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain, count, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from absa.data.cues import STEM
from absa.data.datasets import ranges, starts_of
from absa.data.examples import Example
from absa.data.lexicon import is_telling, marks
from absa.data.tokens import shared, words_of

Split = Callable[[Example], list[str]]  # into words or n-grams

_WIDTHS = range(2, 6)
_LONGEST = 40  # characters of a word that are read
_KNOWN = 0.6  # of a known word's n-grams; the short ones are in any word


def texts_of(example: Example) -> list[str]:
    """The text behind each token's n-grams. A blank text has one, which is empty.

    That is the token's word. A script without spaces has a token for each character, so there the
    next character is joined to it. A word of the lexicon is followed by a tab and its mark.
    """
    texts = list(words_of(example.tokens))
    if not example.sentence.text.isascii():
        for i, (one, other) in enumerate(pairwise(example.tokens)):
            if one.end == other.start and one.word[0].isalpha() and other.word[0].isalpha():
                texts[i] += other.word
    for i, mark in list(marks(texts)):
        texts[i] += f"\t{mark}"
    return texts or [""]


@cache
def _cutter(length: int) -> Callable[[str], tuple[str, ...]]:
    """From a word of this length, with a space on either side, to its n-grams."""
    cuts = [slice(i, i + n) for n in _WIDTHS for i in range(length + 3 - n)]
    return itemgetter(*cuts) if length else lambda padded: (padded,)


def grams_of(text: str) -> tuple[str, ...]:
    word, *mark = text.split("\t")
    word = word[:_LONGEST]
    return *_cutter(len(word))(f" {word} "), *mark


def grams_in(example: Example) -> list[str]:
    return [gram for text in texts_of(example) for gram in grams_of(text)]


def tf_idf(split: Split, vocabulary: Sequence[str]) -> Any:
    """scikit-learn's vectorizer for examples. Prediction does without it, to start quickly."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer=split, vocabulary=vocabulary, sublinear_tf=True)


def vocabulary(split: Split, examples: Sequence[Example], most: int | None = None) -> list[str]:
    """What a linear model may store of these examples. It is never empty."""
    return shared(((example.sentence.text, split(example)) for example in examples), most) or [""]


def numbering(grams: Sequence[str]) -> Callable[[str], bytes]:
    """A function from a token's text to the int32 ids of its known n-grams, ready to be joined."""
    ids = {gram: i.to_bytes(4, sys.byteorder) for i, gram in enumerate(grams)}
    return lru_cache(1 << 15)(lambda text: b"".join(filter(None, map(ids.get, grams_of(text)))))


def cueing(cues: Sequence[Sequence[str]]) -> Callable[[str], bytes]:
    """A function from a token's text to a byte for each category: 1 if it is among its `cues`."""
    flags = {stem: bytes(stem in own for own in cues) for stem in chain(*cues)}
    none = bytes(len(cues))
    return lambda text: flags.get(text[:STEM].partition("\t")[0], none)


@lru_cache(1 << 15)
def _kind_of(text: str) -> bytes:
    """How many n-grams it has, whether it is telling, and whether it has a mark."""
    return bytes((min(len(grams_of(text)), 255), is_telling(text), "\t" in text))


def pool(table: Tensor, ids: np.ndarray, lengths: np.ndarray, by: Tensor) -> Tensor:
    """Sums each run of `lengths` among the rows `ids` of `table`, which `by` weighs."""
    offsets = torch.from_numpy(starts_of(lengths).astype(ids.dtype))
    return F.embedding_bag(torch.from_numpy(ids), table, offsets, mode="sum", per_sample_weights=by)


class Features:
    """A matrix with a row for each of B sentences: G columns of TF-IDF, then 3 · D dense ones.

    The dense columns hold the sum of the sentence's word vectors, and their extremes less `centre`.
    Those two parts and the TF-IDF have the same length, and a whole row has length 1.

    Args:
        examples: The sentences, with N tokens in all.
        number: What `numbering` returns.
        idf: `[G]` the n-grams' weights.
        vectors: `[V, D]` the words' vectors. D is 0 without pretrained ones.
        words: `[N]` each token's row of `vectors`.
        centre: `[2 · D]` the usual extremes. By default these sentences' own mean is used.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        number: Callable[[str], bytes],
        idf: Tensor,
        vectors: Tensor,
        words: np.ndarray,
        centre: Tensor | None = None,
    ) -> None:
        rows = list(map(texts_of, examples))
        self.idf, self.vectors, self.words = idf, vectors, words
        self.lengths = np.array(list(map(len, rows)))
        self.owners = np.repeat(np.arange(len(rows)), self.lengths)  # [N]
        self.share = share = 3**-0.5 if vectors.shape[1] else 1.0  # each part's length

        self._distinct: dict[str, int] = defaultdict(count().__next__)
        self._texts = np.fromiter(map(self._distinct.__getitem__, chain(*rows)), np.int64)  # [N]
        numbers = list(map(number, self._distinct))
        self._grams = np.frombuffer(bytearray().join(numbers), np.int32)
        self._sizes = np.fromiter(map(len, numbers), np.int64) // self._grams.itemsize
        self._columns, times, self._counts = self._count_grams()
        self._values = torch.from_numpy((1 + np.log(times, dtype="f")) * idf.numpy()[self._columns])
        squares = torch.segment_reduce(
            self._values.square(), "sum", lengths=torch.from_numpy(self._counts)
        )
        self._gram_scale = share / squares.sqrt().clamp(min=1e-6)[:, None]  # [B, 1]

        tokens = vectors.index_select(0, torch.from_numpy(words))
        total = self.by_sentence(tokens, "sum")
        extremes = torch.cat(
            [self.by_sentence(tokens, "amax"), -self.by_sentence(tokens, "amin")], 1
        )
        self.centre = extremes.mean(0) if centre is None else centre
        self._sum_scale = share / total.norm(dim=1, keepdim=True).clamp(min=1e-6)
        extremes = share * F.normalize(extremes - self.centre, eps=1e-4)
        self.dense = torch.cat([total * self._sum_scale, extremes], 1)

    def _count_grams(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sentence's distinct n-grams, how often it has each, and `[B]` how many they are."""
        sizes, bits = self._sizes[self._texts], len(self.idf).bit_length()
        firsts = np.arange(len(self) + 1) << bits  # of each sentence's cells
        firsts = firsts.astype(np.int32) if firsts[-1] < 1 << 31 else firsts  # which sorts faster
        grams = self._grams[ranges(starts_of(self._sizes)[self._texts], sizes)]
        cells, times = np.unique(firsts[self.owners].repeat(sizes) + grams, return_counts=True)
        return cells & ((1 << bits) - 1), times, np.diff(cells.searchsorted(firsts))

    def __len__(self) -> int:
        return len(self.lengths)

    def familiarity(self) -> Tensor:
        """`[B]` the share of telling words that are known, or 1 if any word has a mark."""
        grams, telling, marked = self.by_token(_kind_of).double().numpy().T
        unknown = telling * (self._sizes[self._texts] < _KNOWN * grams)
        unknown, telling, marked = (np.bincount(self.owners, x) for x in (unknown, telling, marked))
        return torch.from_numpy(1 - unknown / telling.clip(1) * (marked == 0)).float()

    def by_token(self, values: Callable[[str], bytes]) -> Tensor:
        """`[N, W]` the W `values` of each token's text."""
        table = np.frombuffer(b"".join(map(values, self._distinct)), np.uint8)
        return torch.from_numpy(table.reshape(len(self._distinct), -1).take(self._texts, 0)).float()

    def by_sentence(self, values: Tensor, mode: str) -> Tensor:
        """The "sum", "amax" or "amin" of each sentence's tokens' values: `[N, W]` to `[B, W]`."""
        owners = torch.from_numpy(self.owners)[:, None].expand_as(values)
        result = values.new_zeros(len(self), values.shape[1])
        return result.scatter_reduce_(0, owners, values, mode, include_self=False)

    def times(self, weights: Tensor) -> Tensor:
        """The product with `[G + 3 · D, W]` weights."""
        sparse = pool(weights, self._columns, self._counts, self._values) * self._gram_scale
        return sparse.addmm_(self.dense, weights[len(self.idf) :])

    def contributions(self, weights: Tensor) -> Tensor:
        """`[N, W]` roughly each token's part in `times`, leaving out the extremes."""
        grams = pool(weights, self._grams, self._sizes, self.idf[self._grams])[self._texts]
        summed = (self.vectors @ weights[len(self.idf) :][: self.vectors.shape[1]])[self.words]
        return grams * self._gram_scale[self.owners] + summed * self._sum_scale[self.owners]
