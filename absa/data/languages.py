"""Which languages texts are in. A model finds no opinion in one that it cannot read."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Sequence

from absa.data.lexicon import marks

_PIECE = 300  # characters that are judged at once
_LETTERS = 12  # the fewest in a piece
_PIECES = 300  # that stand for many texts
_USED = 0.03  # of the pieces; a rarer language is a stray one, or a mistake
_ENGLISH_WORDS = "the and with this that very not were they you have but it my are would there"
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_PLAINLY = 0.1  # of a text's words
# The log odds by which another language must lead. Short English such as "No vegan menu" misleads
# the detector, so plain ASCII raises the bar, and an English word raises it further.
_LEAD, _LEAD_IN_ASCII, _LEAD_OVER_ENGLISH = 15, 30, 50
_LEAD_A_LETTER = 0.15  # a dialect leads by less
_WORD = re.compile(r"[^\W\d_]+")


def languages_in(texts: Sequence[str]) -> Counter[str]:
    """How many pieces of a sample are in each. Short texts are joined, since they would mislead."""
    from py3langid import classify

    sample = " ".join(text[:_PIECE] for text in texts[:: max(len(texts) // _PIECES, 1)])
    pieces = (own for own in textwrap.wrap(sample, _PIECE) if _letters(own) >= _LETTERS)
    return Counter(classify(own.encode(errors="replace"))[0] for own in pieces)


def languages_of(texts: Sequence[str]) -> list[str]:
    """Those that a model learns from these texts. Each is also judged alone, since they may mix."""
    found = [*languages_in(texts)]
    sample = texts[:: max(len(texts) // _PIECES, 1)]
    others = Counter(foreign(text, found) for text in sample if found)
    used = (name for name, count in others.items() if name and count > _USED * len(sample))
    return sorted([*found, *used])


def foreign(text: str, known: Collection[str]) -> str | None:
    """Its language, if that is clearly none of the `known`. With none known, no text is foreign."""
    words = _WORD.findall(text[: 10 * _PIECE].lower())
    english = sum(word in _ENGLISH for word in words) if "en" in known else 0
    if not known or english >= _PLAINLY * len(words) or (len(words) == 1 and words[0].isascii()):
        return None
    from py3langid import rank

    piece = text[:_PIECE].lower()
    odds = dict(ranked := rank(piece.encode(errors="replace")))
    least = _LEAD_IN_ASCII if piece.isascii() else _LEAD
    if english or ("en" in known and any(marks(words))):
        least = _LEAD_OVER_ENGLISH
    language, best = ranked[0]
    lead = best - max((odds[name] for name in known if name in odds), default=best)
    return language if lead > max(least, _LEAD_A_LETTER * len(piece)) else None


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
