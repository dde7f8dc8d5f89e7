"""Categories from the reviews themselves: a few of their nouns that cover most opinions."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise

import torch
from torch import Tensor

from absa.analysis import seeds
from absa.analysis.encoders import Embed
from absa.analysis.topics import SAME, SYNONYMS
from absa.data import tokens
from absa.errors import InputError

_CANDIDATES = 400  # of the commonest words
_MOST = 8
_CAPITALISED = 0.4  # of a proper name's uses; people often leave its capital out
_TOGETHER = 0.8  # the correlation over which two words are near the same clauses
_ALIKE = 0.55  # the cosine over which two words name one category


def propose(texts: Sequence[str], meaning: Tensor, weights: Tensor, embed: Embed) -> dict[str, str]:
    """Names with descriptions. The `texts` have a `meaning`, and `weights` for being opinions.

    This is facility location: each word in turn adds most to how near the opinions are to a word.
    The gain of a word from one of the seeds' families counts twice.
    """
    words = _nouns(texts, embed)
    vectors = embed(words)
    is_name, is_member = _families(vectors, embed)
    alike = (vectors @ vectors.T > _ALIKE) | (is_member.float() @ is_member.float().T > 0)
    nearness = meaning @ vectors.T
    alike |= nearness.T.corrcoef() > _TOGETHER
    nearness = (nearness - nearness.mean(0) - nearness.std(0, correction=0)).clamp(min=0)
    covered, free = torch.zeros(len(texts), 1), torch.ones(len(words), dtype=torch.bool)
    chosen: dict[str, str] = {}
    while free.any() and len(chosen) < _MOST:
        gains = weights @ (nearness - covered).clamp(min=0) * (1 + is_member.any(1))
        best = int(gains.masked_fill(~free, -1).argmax())
        kin = (free & alike[best]).nonzero()[:, 0].tolist()  # the commonest first
        name = next((at for at in kin[:3] if (is_name[at] & is_member[best]).any()), kin[0])
        chosen[words[name]] = ", ".join([words[at] for at in kin if at != name][:3])
        covered = covered.maximum(nearness[:, [best, name]].amax(1, keepdim=True))
        free &= ~(alike[[best, name]].any(0) | (vectors[kin] @ vectors.T > SAME).any(0))
    return chosen


def _nouns(texts: Sequence[str], embed: Embed) -> list[str]:
    """The frequent words that are more like aspects than like other words, the commonest first."""
    counts = Counter(word for text in texts for word in _words(text))
    least = 2 + len(texts) // 1000
    words = [word for word, count in counts.most_common(_CANDIDATES) if count >= least]
    if words:
        aspects, others = (
            embed(words) @ embed(own).T for own in (seeds.ASPECTS, seeds.OTHER_WORDS)
        )
        names = _proper_names(texts, words)
        common = torch.tensor([word not in names for word in words]) | (aspects.amax(1) > SAME)
        words = [*compress(words, common & (aspects.topk(2).values.mean(1) > others.amax(1)))]
    if not words:
        raise InputError("the reviews are too few to propose categories; give --categories A,B")
    return words


def _proper_names(texts: Sequence[str], words: Sequence[str]) -> set[str]:
    """Brands and places: the words that often have a capital inside a sentence.

    Where that holds for many, as for German's nouns, it tells nothing.
    """
    inner = [word for text in texts for word in re.findall(r"(?<=[\w,] )\w+", text)]
    every, capitals = (Counter(map(str.lower, own)) for own in (inner, filter(_has_capital, inner)))
    names = {word for word in words if capitals[word] > _CAPITALISED * every[word]}
    return names if len(names) < len(words) / 6 else set()


def _has_capital(word: str) -> bool:
    return not word.islower()


def _families(vectors: Tensor, embed: Embed) -> tuple[Tensor, Tensor]:
    """`[words, families]` whether a word is one of a family's names, and whether it is in it."""
    cosine, nearest = (vectors @ embed(seeds.ASPECTS).T).max(1)
    aspects = [seeds.ASPECTS[at] for at in nearest]
    names, members = (
        torch.tensor([[word in family[part] for family in seeds.FAMILIES] for word in aspects])
        & (cosine[:, None] > SYNONYMS)
        for part in (0, 1)
    )
    return names & (cosine[:, None] > SAME), names | members


def _words(text: str) -> list[str]:
    """Each once. A script without spaces has a token for each character, so pairs stand in."""
    found = [word for word in tokens.words(text) if word[0].isalpha()]
    pairs = [a + b for a, b in pairwise(found) if len(a + b) == 2 and a + b in text]
    return list(dict.fromkeys([*(word for word in found if len(word) > 2), *pairs]))
