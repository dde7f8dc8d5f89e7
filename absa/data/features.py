"""Sentences as a linear model reads them: character n-grams, and pooled word vectors."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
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


@lru_cache(1 << 12)
def grams_of(text: str) -> list[str]:
    word, *mark = text.split("\t")
    padded = f" {word[:_LONGEST]} "
    return [padded[i : i + n] for n in _WIDTHS for i in range(len(padded) - n + 1)] + mark


@lru_cache(1 << 15)
def _kind_of(text: str) -> tuple[int, bool, bool]:
    """How many n-grams it has, whether it is telling, and whether it has a mark."""
    return len(grams_of(text)), is_telling(text), "\t" in text


def grams_in(example: Example) -> list[str]:
    return [gram for text in texts_of(example) for gram in grams_of(text)]


def tf_idf(split: Split, vocabulary: Sequence[str]) -> Any:
    """scikit-learn's vectorizer for examples. Prediction does without it, to start quickly."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer=split, vocabulary=vocabulary, sublinear_tf=True)


def vocabulary(split: Split, examples: Sequence[Example], most: int | None = None) -> list[str]:
    """What a linear model may store of these examples. It is never empty."""
    return shared(((example.sentence.text, split(example)) for example in examples), most) or [""]


def numbering(grams: Sequence[str]) -> Callable[[str], list[int]]:
    """A function from a token's text to the ids of its known n-grams."""
    ids = {gram: i for i, gram in enumerate(grams)}
    return lru_cache(1 << 15)(lambda text: [ids[g] for g in grams_of(text) if g in ids])


def cueing(cues: Sequence[Sequence[str]]) -> Callable[[str], list[bool]]:
    """A function from a token's text to whether it is among each category's `cues`."""
    sets = list(map(frozenset, cues))
    return lru_cache(1 << 15)(lambda text: [text.split("\t")[0][:STEM] in own for own in sets])


def pool(
    table: Tensor, ids: np.ndarray, lengths: np.ndarray, mode: str = "sum", by: Tensor | None = None
) -> Tensor:
    """Pools each run of `lengths` among the rows `ids` of `table`, which `by` may weigh."""
    offsets = torch.from_numpy(starts_of(lengths))
    return F.embedding_bag(torch.from_numpy(ids), table, offsets, mode=mode, per_sample_weights=by)


class Features:
    """A matrix with a row for each of B sentences: G columns of TF-IDF, then 3 · D dense ones.

    The dense columns hold the sum of the sentence's word vectors, and their extremes less `centre`.
    Those two parts and the TF-IDF have the same length, and a whole row has length 1.

    Args:
        examples: The sentences, with N tokens in all.
        number: What `numbering` returns.
        idf: `[G]` the n-grams' weights.
        vectors: `[N, D]` each token's vector. D is 0 without pretrained vectors.
        centre: `[2 · D]` the usual extremes. By default these sentences' own mean is used.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        number: Callable[[str], list[int]],
        idf: Tensor,
        vectors: Tensor,
        centre: Tensor | None = None,
    ) -> None:
        rows = list(map(texts_of, examples))
        self.idf, self.vectors, self.lengths = idf, vectors, np.array(list(map(len, rows)))
        self.owners = np.repeat(np.arange(len(rows)), self.lengths)  # [N]
        self.share = share = 3**-0.5 if vectors.shape[1] else 1.0  # each part's length

        distinct = {text: i for i, text in enumerate(dict.fromkeys(chain(*rows)))}
        self._distinct, lists = distinct, list(map(number, distinct))
        self._texts = np.array([distinct[text] for row in rows for text in row])  # [N]
        self._grams = np.fromiter(chain(*lists), np.int64)
        self._sizes = np.array(list(map(len, lists)))
        sizes = self._sizes[self._texts]
        grams = self._grams[ranges(starts_of(self._sizes)[self._texts], sizes)]
        cells, times = np.unique(
            np.repeat(self.owners, sizes) * len(idf) + grams, return_counts=True
        )
        self._rows, self._columns = np.divmod(cells, len(idf))
        values = (1 + np.log(times)) * idf.numpy()[self._columns]
        norms = np.sqrt(np.bincount(self._rows, values**2, len(rows))).clip(1e-6)
        self._gram_scale = torch.from_numpy(share / norms).float()  # [B]
        self._values = torch.from_numpy(values).float() * self._gram_scale[self._rows]

        total = self.by_sentence(vectors, "sum")
        extremes = torch.cat([self._extreme("amax"), -self._extreme("amin")], 1)
        self.centre = extremes.mean(0) if centre is None else centre
        self._sum_scale = share / total.norm(dim=1, keepdim=True).clamp(min=1e-6)
        extremes = share * F.normalize(extremes - self.centre, eps=1e-4)
        self.dense = torch.cat([total * self._sum_scale, extremes], 1)

    def __len__(self) -> int:
        return len(self.lengths)

    def familiarity(self) -> Tensor:
        """`[B]` the share of telling words that are known, or 1 if any word has a mark."""
        kinds = np.array(list(map(_kind_of, self._distinct)), float)
        grams, telling, marked = kinds[self._texts].T
        unknown = telling * (self._sizes[self._texts] < _KNOWN * grams)
        unknown, telling, marked = (np.bincount(self.owners, x) for x in (unknown, telling, marked))
        return torch.from_numpy(1 - unknown / telling.clip(1) * (marked == 0)).float()

    def by_token(self, values: Callable[[str], Sequence[float]]) -> Tensor:
        """`[N, W]` the `values` of each token's text."""
        return torch.from_numpy(
            np.array(list(map(values, self._distinct)), np.float32)[self._texts]
        )

    def by_sentence(self, values: Tensor, mode: str) -> Tensor:
        """The "sum" or "max" of each sentence's tokens' `values`, from `[N, W]` to `[B, W]`."""
        if not values.shape[1]:
            return values.new_zeros(len(self), 0)
        return pool(values, np.arange(len(values)), self.lengths, mode)

    def _extreme(self, mode: str) -> Tensor:
        """`[B, D]` from the tokens' vectors. On wide rows this takes an eighth of `pool`'s time."""
        owners = torch.from_numpy(self.owners)[:, None].expand_as(self.vectors)
        result = self.vectors.new_zeros(len(self), self.vectors.shape[1])
        return result.scatter_reduce_(0, owners, self.vectors, mode, include_self=False)

    def times(self, weights: Tensor) -> Tensor:
        """The product with `[G + 3 · D, W]` weights."""
        sizes = np.bincount(self._rows, minlength=len(self))
        sparse = pool(weights, self._columns, sizes, by=self._values)
        return sparse.addmm_(self.dense, weights[len(self.idf) :])

    def contributions(self, weights: Tensor) -> Tensor:
        """`[N, W]` roughly each token's part in `times`, leaving out the extremes."""
        grams = pool(weights, self._grams, self._sizes, by=self.idf[self._grams])[self._texts]
        summed = self.vectors @ weights[len(self.idf) :][: self.vectors.shape[1]]
        return grams * self._gram_scale[self.owners, None] + summed * self._sum_scale[self.owners]
