"""The tokenizer. Saved models depend on these rules: add new ones under a new `NAME`.

Text is lower-cased, clitics and punctuation are split off, and typographic quotes and dashes become
plain ones. Chinese, Japanese, Thai, Lao, Khmer and Burmese give a token for each character.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.readers.records import Span, quoted
from absa.readers.values import normalized

NAME = "words-1"

Tokenizer = Callable[[str], Iterable[str | tuple[str, int, int]]]

_TYPOGRAPHY = str.maketrans(
    dict(zip("‘’“”–—…", ["'", "'", '"', '"', "-", "--", "..."], strict=True))
)


class Token(NamedTuple):
    """A normalised word, and where it stands in the text."""

    word: str
    start: int
    end: int


def normalise(word: str) -> str:
    if word.isascii():
        return word.lower()
    return normalized("NFC", word.lower().translate(_TYPOGRAPHY))


def tokenize(text: str, term: Span | None = None, own: Tokenizer | None = None) -> list[Token]:
    """Lower-cased words, clitics and punctuation. No token crosses an end of `term`.

    Colour codes, control characters and zero-width ones count as white space.
    """
    parts = pairwise((0, *(term or ()), len(text)))
    if own is not None:
        return [token for start, end in parts for token in _own_tokens(own, text, start, end)]
    text, normal = (text.lower(), str) if text.isascii() else (text, normalise)
    return [
        tuple.__new__(Token, (normal(word), *match.span(1)))  # Token() takes twice as long
        for start, end in parts
        for match in _pattern().finditer(text, start, end)
        if (word := match[1])
    ]


def words(text: str, own: Tokenizer | None = None) -> list[str]:
    """The words of `tokenize`, sooner, for when their offsets are not needed."""
    if own is not None:
        return [token.word for token in tokenize(text, own=own)]
    if text.isascii():
        return list(filter(None, _pattern().findall(text.lower())))
    return [normalise(word) for word in _pattern().findall(text) if word]


class LazyTokens(Sequence[Token]):
    """The built-in tokens of a text. Their offsets cost most, and are found only when asked for."""

    def __init__(self, text: str) -> None:
        self.text, self.words = text, words(text)

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> Any:
        return self._tokens[index]

    @cached_property
    def _tokens(self) -> list[Token]:
        return tokenize(self.text)


def words_of(tokens: Sequence[Token]) -> list[str]:
    return tokens.words if type(tokens) is LazyTokens else [token.word for token in tokens]


def shared(held: Iterable[tuple[str, Iterable[str]]], most: int | None = None) -> list[str]:
    """Given each text with its words or n-grams, the `most` commonest that two texts or more hold.

    Only these may be saved with a model, and they are sorted so that their order tells nothing.
    Texts that differ only in case, spacing or punctuation count as one. Rare words are left out and
    not hashed, since the hash of a phone number can be reversed by trying them all.
    """
    wording = cache(lambda text: re.sub(r"[\W_]+", "", normalise(text)))
    distinct: dict[str, set[str]] = defaultdict(set)
    for text, items in held:
        distinct[wording(text)].update(items)
    counts = Counter(chain.from_iterable(distinct.values()))
    commonest = sorted((-count, item) for item, count in counts.items() if count > 1)
    return sorted(item for _, item in commonest[:most])


def _own_tokens(own: Tokenizer, text: str, start: int, end: int) -> Iterator[Token]:
    """The tokens of `text[start:end]`. Bare words are looked for in it, in order."""
    part, at = text[start:end], 0
    items = own(part) if part.strip() else ()
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"the tokenizer must return a list of tokens, not {quoted(items)}")
    folded = _folded(part)
    for item in items:
        match item:
            case str():
                word = item.strip()
                sought = _folded(word.replace("İ".lower(), "i"))
                first = folded.find(sought, at)
                at = first + len(sought)
                if first < 0:
                    raise InputError(
                        f"the tokenizer gave {quoted(item)}, which does not come next in "
                        f"{quoted(part)}; one that rewrites words must give (word, start, end)"
                    )
            case (str(word), int(first), int(at)) if 0 <= first <= at <= len(part):
                pass
            case _:
                raise InputError(f"a token is a word or (word, start, end), not {quoted(item)}")
        if word.strip() and first < at:
            yield Token(normalise(word), start + first, start + at)


def _folded(text: str) -> str:
    """In lower case, with every character in its place and its neighbours no matter."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


@cache
def _pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would shatter decomposed accents and Indic scripts.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    # Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces: a token per character.
    unspaced = (
        "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
    )
    return re.compile(
        rf"""
        [ ]? (?: \x1b\[[\d;]*m | [\0-\x1f\x7f\xad\u200b-\u200f\u2060\ufeff] | (
          (?-i: [a-zA-Z]+ ) (?= [ ,.!] )  # most words; the rules below give the same, slowly
        | n['’]t\b | ['’](?:s|m|d|re|ve|ll)\b
        | \d+(?:[.,:]\d+)+
        | (?: (?!n['’]t\b) [^\W{unspaced}] [{marks}]* )+
        | \.{{3,}} | -- | '' | ``
        | \S [{marks}]*
        ))
        """,
        re.VERBOSE | re.IGNORECASE,
    )
