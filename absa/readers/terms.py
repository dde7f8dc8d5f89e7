"""Finding a term in its text.

- A term without offsets or an ordinal is its first occurrence, whole words first. Case and spacing
  may differ, and terms that recur are counted. An ordinal counts from 0, as in SetFit.
- If a term is not at its offsets, its only occurrence is taken, or the one that the offsets give
  when counted from 1, in bytes or in UTF-16.
- Offsets without a term count in UTF-16, as doccano's do, if only that gives whole words.
- A term that is not in its text is a bad row, unless only its category is needed. One that is empty
  or `NULL` is no term.
"""

import re
import unicodedata
from functools import partial

from absa.errors import InputError
from absa.io.files import Place
from absa.readers.records import Span, check_length, quoted
from absa.readers.values import normalized

MAX_TERM = 1_000  # characters


def span_at(text: str, term: str, start: int | None, end: int | None, place: Place) -> Span:
    """Where the offsets say, if the term is there; otherwise the one occurrence they can mean."""
    if start is not None and term[:1] == "'" and text[start:end] == term[1:]:
        term = term[1:]  # the apostrophe kept a spreadsheet from taking the cell for a formula
    first = start if start is not None else (end or 0) - len(term)
    last = end if end is not None else first + len(term)
    if first >= 0 and _words(text[first:last]) == _words(term):
        return first, min(last, len(text))
    spans = occurrences(text, term)
    meant = spans if len(spans) == 1 else [s for s in spans[:100] if start in _counts(text[: s[0]])]
    if len(meant) != 1:
        raise InputError(
            f"the term {quoted(term)} is not at offsets {first} to {last}, "
            f"and occurs {len(spans)} times in its text"
        )
    place.note("terms found away from their offsets")
    return meant[0]


def bare_span(text: str, start: int, end: int, place: Place) -> Span:
    """Offsets that come without their term. doccano counts as browsers do, an emoji as two."""
    if text.isascii() or max(text) <= "\uffff" or _is_whole(text, (start, end)):
        return start, end
    units = text.encode("utf-16-le", "surrogatepass")
    first, last = (len(units[: 2 * at].decode("utf-16-le", "replace")) for at in (start, end))
    if not (0 <= start < end <= len(units) // 2 and _is_whole(text, (first, last))):
        return start, end
    place.note("offsets that count in UTF-16, moved to their words")
    return first, last


def nth_span(text: str, term: str, ordinal: int) -> Span:
    """SetFit's rule: occurrences count from 0, those inside other words too."""
    spans = _exact(text, term) or occurrences(text, term)
    if not 0 <= ordinal < len(spans):
        raise InputError(
            f"the term {quoted(term)} occurs {len(spans)} times in its text, so its ordinal "
            f"cannot be {ordinal}; ordinals count from 0"
        )
    return spans[ordinal]


def first_span(text: str, term: str, place: Place) -> Span | None:
    spans = occurrences(text, term)
    if len(spans) > 1:
        place.note("terms that recur and have no offsets or ordinal, taken as the first")
    return spans[0] if spans else None


def occurrences(text: str, term: str) -> list[Span]:
    """The term's best matches: whole words before parts of words, then its own spelling first."""
    is_whole = partial(_is_whole, text)
    exact = _exact(text, term)
    if whole := list(filter(is_whole, exact)):
        return whole
    forms = sorted({unicodedata.normalize(form, term) for form in ("NFC", "NFD")})
    pattern = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    loose = [m.span() for m in re.finditer(re.sub("['’]", "['’]", pattern), text, re.IGNORECASE)]
    if loose or exact:
        return list(filter(is_whole, loose)) or exact or loose
    # The text may have been tokenised and the term not, as in "the chef 's soup".
    spaced = r"\s*".join(map(re.escape, "".join(term.split())))
    return list(filter(is_whole, (m.span() for m in re.finditer(spaced, text, re.IGNORECASE))))


def word_spans(text: str) -> list[Span]:
    """The words between spaces, by which some formats count."""
    check_length(len(text))
    return [match.span() for match in re.finditer(r"\S+", text)]


def span_of_words(words: list[Span], first: int, end: int) -> Span:
    if not 0 <= first < end <= len(words):
        raise InputError(f"a term is at words {first} to {end - 1} of a text of {len(words)} words")
    return words[first][0], words[end - 1][1]


def _is_whole(text: str, span: Span) -> bool:
    start, end = span
    beside = text[start - 1 : start] + text[end : end + 1]
    return end <= len(text) and not any(map(str.isalnum, beside))


def _words(text: str) -> list[str]:
    """Label Studio spells out a line break in a term."""
    return text.replace("\\n", " ").lower().split()


def _exact(text: str, term: str) -> list[Span]:
    check_length(len(text))
    if len(term) > MAX_TERM:
        raise InputError(f"the term {quoted(term)} is over the limit of {MAX_TERM:,} characters")
    spans, start = [], text.find(term)
    while start >= 0:
        spans.append((start, start + len(term)))
        start = text.find(term, start + 1)
    return spans


def _counts(before: str) -> set[int]:
    """What other tools would give as the offset after this text."""
    return {
        len(before),  # with an end that is inclusive
        len(before) + 1,  # from 1, as R and Excel count
        len(before.lstrip()),
        len(before) + before.count("\n"),  # with Windows line endings
        len(before.encode("utf-8", "replace")),
        len(before.encode("utf-16-le", "replace")) // 2,  # as browsers and Java count
        len(normalized("NFC", before)),
    }
