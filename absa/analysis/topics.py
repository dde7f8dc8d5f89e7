"""What clauses are about, from no more than the names of the categories.

Shapes: K clauses, C categories.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import torch
from torch import Tensor
from torch.nn.functional import normalize

from absa.analysis import seeds
from absa.analysis.encoders import Embed, Encoders, Features
from absa.data.cues import REST

SYNONYMS = 0.68  # the cosine over which two names mean the same
SAME = 0.85  # and over which one is the other's plural or translation
_MARGIN = 0.12  # by which a name's second sense may be farther than its first
_AS_NAMED = 4.0  # outside English, a clause so near counts as having a word of the category
_WHOLE = "product"
_SHARPNESS = 2.0  # of the competition for a clause


class Topics:
    """How far clauses are about each category. The `sample` of clauses sets the scale.

    A category that is named like one of the seeds' families takes its aspects as *kin*. The other
    aspects are rivals, so that a clause need not be about any category. So is the whole, where no
    category stands for it: otherwise general opinions would go to whichever is nearest.
    `rest` is the place of the category for whatever fits no other, if there is one.
    """

    def __init__(
        self, categories: Mapping[str, str], encoders: Encoders, sample: Features, language: str
    ) -> None:
        self.is_english, embed = language == "en", encoders.embed
        names = [re.sub(r"[_#/]+", " ", n.lower() if n.isupper() else n) for n in categories]
        self.rest = _rest([name.lower() for name in names])
        names = ["overall" if name.lower() in REST else name for name in names]
        described = [about or name for name, about in zip(names, categories.values(), strict=True)]
        self.count, self.whole = len(names), _are_whole(names, embed)
        if not self.whole.any():
            names, described = [*names, _WHOLE], [*described, _WHOLE]
            self.whole = torch.cat([self.whole, torch.tensor([True])])
        self.own = normalize(_prototypes(names, embed) + _prototypes(described, embed))
        self.aspects = _prototypes(seeds.ASPECTS, embed)
        self.kin, cues = _kin(names, described, self.whole, embed)
        self.named = [_stems(_words(name)) for name in names]
        self.cued = [_stems([*_words(name), *own]) for name, own in zip(names, cues, strict=True)]
        more = encoders.encode(seeds.PRAISE + seeds.COMPLAINTS)  # the sample may be one clause
        sample = Features(*map(torch.cat, zip(sample, more, strict=True)))
        nearness = sample.meaning @ self.aspects.T
        self.zero, self.unit = nearness.mean(), nearness.std(0, correction=0).mean().clamp(min=0.01)
        self.usual = self._near(sample.meaning, self.own).mean(0)
        self.second = _SecondOpinion(names, described, encoders, sample.feeling)

    def __call__(self, texts: Sequence[str], features: Features, sentiment: Tensor) -> Tensor:
        """`[K, C, 10]` Nearness, its mean, the share of the clause without and with rivals, whether
        the clause names the category or has a word of it, and the other model's nearness.

        The last three are only the whole's: 1, its word, and the sentiment. People name the whole
        while they speak of a part, and they praise in general but complain in particular.
        """
        meaning = features.meaning
        aspects = self._near(meaning, self.aspects)
        kin = torch.stack([aspects.masked_fill(~own, -torch.inf).amax(1) for own in self.kin], 1)
        near = self._near(meaning, self.own).maximum(kin)
        rivalled = (_SHARPNESS * torch.cat([near, aspects[:, ~self.kin.any(0)]], 1)).log_softmax(1)
        shares = (_SHARPNESS * near).softmax(1), rivalled[:, : len(self.own)]
        named, cued = (
            torch.tensor([[bool(stems.search(text)) for stems in own] for text in texts])
            for own in (self.named, self.cued)
        )
        cued |= (near > _AS_NAMED) & (not self.is_english)
        whole = self.whole, self.whole * cued, self.whole * sentiment[:, None]
        every = near, self.usual, *shares, named, cued, self.second(features.feeling), *whole
        return torch.stack(torch.broadcast_tensors(*every), 2)[:, : self.count]

    def words(self, text: str, category: int) -> list[str]:
        """Those of the text that point to the category."""
        return list(dict.fromkeys(self.cued[category].findall(text)))

    def _near(self, meaning: Tensor, prototypes: Tensor) -> Tensor:
        return (meaning @ prototypes.T - self.zero) / self.unit


class _SecondOpinion:
    """Nearness by the sentiment model. If that is an embedder, it errs on other clauses."""

    def __init__(
        self, names: Sequence[str], described: Sequence[str], encoders: Encoders, sample: Tensor
    ) -> None:
        def feel(texts: Sequence[str]) -> Tensor:
            return encoders.encode(texts).feeling

        own = normalize(_prototypes(names, feel) + _prototypes(described, feel))
        self.centre, directions = sample.mean(0), normalize(own - own.mean(0), eps=1e-4).T
        self.directions = directions / ((sample - self.centre) @ directions).std().clamp(min=0.01)

    def __call__(self, feeling: Tensor) -> Tensor:
        return (feeling - self.centre) @ self.directions


def _are_whole(names: Sequence[str], embed: Embed) -> Tensor:
    general = [bool({"overall", "general"} & {*name.lower().split()}) for name in names]
    return ((embed(names) @ embed(seeds.WHOLES).T).amax(1) > SAME) | torch.tensor(general)


def _rest(names: Sequence[str]) -> int | None:
    """It is "other", or else "overall". A whole such as "hotel" is a subject of its own."""
    wanted = *sorted(REST), "overall", "general"
    return next((names.index(name) for name in wanted if name in names), None)


def _prototypes(names: Sequence[str], embed: Embed) -> Tensor:
    texts = [form.format(name) for name in names for form in seeds.TEMPLATES]
    return normalize(embed(texts).unflatten(0, (len(names), -1)).mean(1))


def _kin(
    names: Sequence[str], described: Sequence[str], whole: Tensor, embed: Embed
) -> tuple[Tensor, list[list[str]]]:
    """`[C, aspects]`, and each category's words. An aspect that names one is kin to no other.

    The whole is near its parts, as "restaurant" is to "waiter", but only a description adds one.
    """
    by_name, by_description = (embed(own) @ embed(seeds.ASPECTS).T for own in (names, described))
    bare = whole & torch.tensor(
        [name == about for name, about in zip(names, described, strict=True)]
    )
    by_name[whole], by_description[bare] = 0, 0
    cosines = by_name.where(by_name.amax(1, keepdim=True) > SYNONYMS, by_description)
    alike = (cosines > SYNONYMS) & (cosines > cosines.amax(1, keepdim=True) - _MARGIN)
    kin, cues = alike.clone(), [_words(own) for own in described]
    for heads, members, words in seeds.FAMILIES:
        places = [seeds.ASPECTS.index(word) for word in (*heads, *members)]
        belongs = alike[:, places[: len(heads)]].any(1)
        kin[:, places] |= belongs[:, None] & ~alike[:, places].any(0)
        for own in compress(cues, belongs):
            own += words
    return kin, [[*compress(seeds.ASPECTS, row), *own] for row, own in zip(kin, cues, strict=True)]


def _stems(words: Sequence[str]) -> re.Pattern[str]:
    """Finds a word that starts like one of these. A short one must be all of it."""

    def pattern(word: str) -> str:
        if not word.isascii():
            return re.escape(word[:5])
        return rf"\b{re.escape(word[:5])}" + (r"s?\b" if len(word) < 5 else r"\w*")

    return re.compile("|".join(map(pattern, words)), re.IGNORECASE)


def _words(name: str) -> list[str]:
    """Those that say something, which "and" or "with" does not."""
    words = re.split(r"[\s,.;，、]+", name)
    return [word for word in words if len(word) > 3 and word not in seeds.OTHER_WORDS] or [name]
