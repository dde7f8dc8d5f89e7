"""Choosing a few typical quotations from any number, in bounded memory."""

import re
from collections import Counter
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from absa.data.lexicon import is_telling
from absa.data.tokens import normalise, tokenize

_SAMPLE = 200
_SUREST = 10
_LONGEST = 240  # characters shown
_SHORTEST = 20  # a shorter quotation says too little, and is chosen last


class Quotation(NamedTuple):
    text: str
    attended: Sequence[str]
    confidence: float  # less 1 if the model may have learnt it
    id: str | None
    labelled: bool = False

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(filter(is_telling, map(normalise, self.attended))))

    def pieces(self) -> list[tuple[str, bool]]:
        """The text in runs, and whether each is an attended word."""
        pieces, at, words = [], 0, self.words
        for word, start, end in tokenize(self.text):
            if word in words:
                pieces += [(self.text[at:start], False), (self.text[start:end], True)]
                at = end
        return [*pieces, (self.text[at:], False)]


class Sample:
    """The distinct quotations that the model is surest of."""

    def __init__(self) -> None:
        self._kept: dict[str, Quotation] = {}
        self._heap: list[tuple[float, str]] = []

    def add(self, quotation: Quotation) -> None:
        if len(self._kept) == _SAMPLE and quotation.confidence <= self._heap[0][0]:
            return
        if (text := _clipped(quotation)) not in self._kept:
            self._kept[text] = quotation._replace(text=text)
            heappush(self._heap, (quotation.confidence, text))
            if len(self._kept) > _SAMPLE:
                del self._kept[heappop(self._heap)[1]]

    def words(self) -> Counter[str]:
        return Counter(word for quotation in self._quotations() for word in quotation.words)

    def typical(self, count: int) -> list[Quotation]:
        """Of the surest, those with the commonest words that none before them has."""
        left, common, chosen = self._quotations(), self.words(), list[Quotation]()
        surest = left[: max(len(left) // 4, min(len(left) // 2 + 1, _SUREST))]
        least = surest[-1].confidence if surest else 0

        def merit(quotation: Quotation) -> tuple[bool, bool, bool, bool, int, float]:
            fits = _SHORTEST <= len(quotation.text) <= _LONGEST
            shared = sum(common[word] for word in quotation.words)
            is_sure = quotation.confidence >= least
            is_new = all(quotation.id != each.id for each in chosen)  # of another review
            return quotation.confidence > 0, is_sure, is_new, fits, shared, quotation.confidence

        while left and len(chosen) < count:
            left.remove(best := max(left, key=merit))
            chosen.append(best)
            for word in best.words:
                del common[word]
        return chosen

    def _quotations(self) -> list[Quotation]:
        return [self._kept[text] for _, text in sorted(self._heap, reverse=True)]


def _clipped(quotation: Quotation) -> str:
    """A long text is cut down to the part around its strongest attended word."""
    text = " ".join(quotation.text.split())
    if len(text) <= _LONGEST:
        return text
    found = re.search(re.escape(quotation.attended[0]), text) if quotation.attended else None
    start = min(max(found.start() - _LONGEST // 2, 0), len(text) - _LONGEST) if found else 0
    end = start + _LONGEST
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
