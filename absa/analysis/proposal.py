"""Categories from the reviews themselves: the few groups of nouns that most opinions have.

In English, the words that follow "this" name the thing reviewed, and make up `overall`. The other
candidates are frequent words that are like the names of aspects, and in English stand where nouns
do. Words are grouped by the seeds' families, or else by their likeness, and then count for less.

On the tuning reviews, a sentence's proposed category agrees with the corpus's own about as well as
when the corpus's names are given. Adjusted mutual information is 0.25 against 0.28 on foods, 0.28
against 0.30 on courses and 0.41 against 0.39 on Rest15, but 0.59 against 0.77 on laptops.

Shapes: K clauses, W words, F of the seeds' families.
"""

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
from absa.data.lexicon import is_telling
from absa.errors import InputError

_CANDIDATES = 400  # of the commonest words
_MOST = 8
_CAPITALISED = 0.4  # of a proper name's uses; people often leave its capital out
_ALIKE = 0.6  # the cosine over which two words name one category
_UNLISTED = 0.4  # what a word counts for if it is in no family
_SMALLEST = 0.06  # of the largest category's opinions
_DETERMINERS = {"the", "a", "an", "my", "our", "its", "their", "your", "no", "good", "great"}
_WHOLE, _NO_WHOLES = "overall", {*seeds.OTHER_WORDS, "location", "price", "world"}


def propose(texts: Sequence[str], weights: Tensor, embed: Embed) -> dict[str, str]:
    """Names with descriptions. The `texts` have `weights` for being opinions.

    Each category in turn is the group of words that the most opinions have among those still left.
    """
    worded = list(map(_words, texts))
    wholes = _wholes(worded)
    words = _nouns(texts, worded, wholes, embed)
    vectors = embed(words)
    is_name, is_member = _families(vectors, embed)
    free, listed = torch.ones(len(words), dtype=torch.bool), is_member.any(1)
    groups = torch.cat([is_member.T, (vectors @ vectors.T > _ALIKE)[~listed] & ~listed])
    has = torch.tensor([[word in own for word in words] for own in map(set, worded)]).float()
    has *= torch.where(listed, 1, _UNLISTED)

    chosen, largest = {_WHOLE: ", ".join(wholes)} if wholes else {}, 0.0
    while len(chosen) < _MOST:
        covered = (has @ (groups & free).T.float()).clamp(max=1)  # [K, groups]
        best = int((gains := weights @ covered).argmax())
        gain = float(gains[best])
        if gain <= _SMALLEST * (largest := max(largest, gain)):
            break
        kin = (groups[best] & free).nonzero()[:, 0].tolist()  # the commonest first
        name = next((at for at in kin[:3] if best < is_name.shape[1] and is_name[at, best]), kin[0])
        others = [at for at in kin if vectors[at] @ vectors[name] < SAME]
        chosen[words[name]] = ", ".join(words[at] for at in others[:3])
        weights = weights * (1 - covered[:, best] / 2)  # an opinion may be about two things
        free &= ~(groups[best] | (vectors[name] @ vectors.T > _ALIKE))
    return chosen


def _wholes(worded: Sequence[Sequence[str]]) -> list[str]:
    """What English reviews call the thing that they review, as in "this kettle"."""
    every = Counter(word for own in worded for word in own)
    pointed = Counter(b for own in worded for a, b in pairwise(own) if a == "this")
    found = [
        word
        for word, count in pointed.most_common(6)
        if count >= max(3, every[word] / 8, max(pointed.values()) / 15)
    ]
    return [word for word in found if is_telling(word) and word not in _NO_WHOLES][:4]


def _nouns(
    texts: Sequence[str], worded: Sequence[Sequence[str]], wholes: Sequence[str], embed: Embed
) -> list[str]:
    """The frequent words that are more like aspects than like other words, the commonest first."""
    counts = Counter(word for own in worded for word in dict.fromkeys(own) if _is_long(word))
    least = 2 + len(texts) // 1000
    words = [word for word, count in counts.most_common(_CANDIDATES) if count >= least]
    if words:
        aspects, others = (
            embed(words) @ embed(own).T for own in (seeds.ASPECTS, seeds.OTHER_WORDS)
        )
        unfit = _proper_names(texts, words) | _not_nouns(worded, counts)
        kept = torch.tensor([word not in unfit or word in seeds.ASPECTS for word in words])
        kept &= aspects.topk(2).values.mean(1) > others.amax(1)
        if wholes:
            kept &= (embed(words) @ embed(wholes).T).amax(1) < SAME
        words = [*compress(words, kept)]
    if not words:
        raise InputError("the reviews are too few to propose categories; give --categories A,B")
    return words


def _not_nouns(worded: Sequence[Sequence[str]], counts: Counter[str]) -> set[str]:
    """In English, the words that seldom follow "the" or its like, or seldom end their phrase."""
    if counts["the"] < len(worded) / 20:
        return set()
    pairs = [pair for own in worded for pair in pairwise([*own, ""])]
    first = Counter(word for before, word in pairs if before in _DETERMINERS)
    last = Counter(word for word, after in pairs if not is_telling(after))
    return {word for word, count in counts.items() if min(8 * first[word], 3 * last[word]) < count}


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
    """`[W, F]` whether a word is one of a family's names, and whether it is in it."""
    cosine, nearest = (vectors @ embed(seeds.ASPECTS).T).max(1)
    aspects = [seeds.ASPECTS[at] for at in nearest]
    names, members = (
        torch.tensor([[word in family[part] for family in seeds.FAMILIES] for word in aspects])
        & (cosine[:, None] > SYNONYMS)
        for part in (0, 1)
    )
    return names & (cosine[:, None] > SAME), names | members


def _words(text: str) -> list[str]:
    """A script without spaces has a token for each character, so pairs of those follow."""
    found = [word for word in tokens.words(text) if word[0].isalpha()]
    return found + [a + b for a, b in pairwise(found) if len(a + b) == 2 and a + b in text]


def _is_long(word: str) -> bool:
    """Two characters are enough from Thai's place in Unicode on, where `_words` pairs them."""
    return len(word) > 2 - (min(word) > "\u0e00")
