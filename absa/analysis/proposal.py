"""Categories from the reviews themselves: a few of their nouns that cover most opinions."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from absa.analysis import seeds
from absa.data import tokens
from absa.errors import InputError

_CANDIDATES = 400  # of the commonest words
_MOST = 8
_ALIKE = 0.55  # the cosine over which two words name one category


def propose(
    texts: Sequence[str], meaning: Tensor, weights: Tensor, embed: Callable[[Sequence[str]], Tensor]
) -> dict[str, str]:
    """Names with descriptions. The `texts` have a `meaning`, and `weights` for being opinions."""
    counts = Counter(word for text in texts for word in _words(text))
    least = 2 + len(texts) // 1000
    words = [word for word, count in counts.most_common(_CANDIDATES) if count >= least]
    vectors = embed([*words, *seeds.ASPECTS, *seeds.OTHER_WORDS])
    vectors, aspects, others = vectors.split(
        [len(words), len(seeds.ASPECTS), len(seeds.OTHER_WORDS)]
    )
    margins = (vectors @ aspects.T).topk(2).values.mean(1) - (vectors @ others.T).amax(1)
    kept = (margins > 0).nonzero()[:, 0].tolist()
    if not kept:
        raise InputError(
            "the reviews are too few to propose categories; name some: --categories A,B"
        )
    words, vectors = [words[at] for at in kept], vectors[kept]

    # Facility location: each word in turn adds most to how near the opinions are to some word.
    nearness = meaning @ vectors.T
    nearness = (nearness - nearness.mean(0) - nearness.std(0, correction=0)).clamp(min=0)
    alike, covered = vectors @ vectors.T, torch.zeros(len(texts), 1)
    free, chosen = torch.ones(len(words), dtype=torch.bool), {}
    while free.any() and len(chosen) < _MOST:
        gains = weights @ (nearness - covered).clamp(min=0)
        best = int(gains.masked_fill(~free, -1).argmax())
        kin = (free & (alike[best] > _ALIKE)).nonzero()[:, 0].tolist()  # the commonest first
        chosen[words[kin[0]]] = ", ".join(words[at] for at in kin[1:4])
        covered = covered.maximum(nearness[:, best, None])
        free &= alike[[best, kin[0]]].amax(0) <= _ALIKE
    return chosen


def _words(text: str) -> list[str]:
    """Each once. A script without spaces has a token for each character, so pairs stand in."""
    found = [word for word in tokens.words(text) if word[0].isalpha()]
    pairs = [a + b for a, b in pairwise(found) if len(a + b) == 2 and a + b in text]
    return list(dict.fromkeys([*(word for word in found if len(word) > 2), *pairs]))
