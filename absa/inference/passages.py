"""Cutting reviews into sentences."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html.entities import html5
from itertools import chain, pairwise
from typing import NamedTuple

from absa.data.schema import Schema
from absa.data.tasks import Task
from absa.errors import InputError
from absa.inference.reviews import Passage, columns_of, with_columns
from absa.io.files import log
from absa.readers.records import Aspect, Sentence, Span

OFFSETS = ("sentence_start", "sentence_end")

# An HTML parser would also swallow "<sigh>" and "a<b", so only HTML's own tags count.
_BLOCKS = "br|p|div|li|ul|ol|h[1-6]|hr|tr|td|th|table|tbody|blockquote|body|html"
_INLINE = "a|b|i|u|s|em|strong|span|font|img|small|big|sup|sub|mark|strike"
_MARKUP = re.compile(
    rf"""(?:<|&lt;)/?(?:(?P<block>{_BLOCKS})|{_INLINE})(?:\s+[\w-]+=[^<>]{{0,2000}}?)?\s?/?(?:>|&gt;)
    | (?P<escape>(?:\\r)?\\n(?-i:(?![a-z]))) | <!--.{{0,2000}}?-->
    | &(?:amp;)?(?P<entity>\#\d{{1,7}};|\#x[\da-f]{{1,6}};|\w{{2,31}};)""",
    re.VERBOSE | re.IGNORECASE,
)
_MARKUP_START = re.compile(r"[<&\\]")
# No language ends a sentence inside this, and it has no markup, face or line break.
_ONE_SENTENCE = re.compile(r"""[\w ,'"()$%/*+#@-]*[.!?]* *""", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE = re.compile(r"[^\r\n]+(?:\r?\n[ \t]*(?=[a-z])[^\r\n]+)*")  # a wrapped line goes on
_FACE = re.compile(
    r"(?<!\d)[:;=]['-]?(?:[()]+|[DPp/|\]\[](?![\w/]))|</?3+(?!\w)|[☹\U0001f600-\U0001f64f]"
)
_EMOJI = r"\u2600-\u27bf\u2b00-\u2bff\ufe0f\u200d\U0001f000-\U0001faff\U000e0020-\U000e007f"
_QUOTES = "\"'`“”„‘’‚«»‹›"
_OPENING, _CLOSING = r"(\[{（「『【《", r")\]}）」』】》"
# sentencex never cuts between a pair of these, however far apart, so it does not get to see them.
_HIDDEN = re.compile(rf"[{_QUOTES}{_OPENING}{_CLOSING}{_EMOJI}](?!(?<=\w['’])\w)")
_OPENS = re.compile(rf"(?:\s«\s|\s[{_QUOTES}]|[{_OPENING}]\s?)(?:[{_QUOTES}]|[{_OPENING}]\s?)*$")
_AFTER_FACE = re.compile(r"☺\ufe0f? +(?=(\w))")
# sentencex takes these for Maine, Illinois, "article" and so on, and would go on after them.
_LAST_WORD = re.compile(
    r"\b(?:me|no|may|ok|OK|etc|miss|art|con|ill|fed|fig|rep|min) ?\. +(?=[A-Z])"
)
_ITEM = re.compile(r"\d{1,2}[.)]")  # of a list
_SEVERAL = 1.5  # sentences in the mean training text
_SENTENCE_LENGTH = 120  # characters, for a model that knows only how long its training texts were


class Plain(NamedTuple):
    """A text without its markup, and where each character begins and ends in the original."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    def span_of(self, original: Span) -> Span:
        return bisect_right(self.ends, original[0]), bisect_left(self.starts, original[1])


def without_markup(text: str) -> Plain:
    """Entities become their characters, and a tag such as `<br>` or `<p>` an empty line."""
    if not _MARKUP_START.search(text):
        return Plain(text, range(len(text)), range(1, len(text) + 1))
    parts, starts, ends, at = [], list[int](), list[int](), 0
    for found in _MARKUP.finditer(text):
        entity = found["entity"]
        if entity and entity[0] != "#" and entity not in html5:
            continue
        meant = html.unescape(f"&{entity}") if entity else "\n\n" if found["block"] else ""
        meant = "\n" if found["escape"] else meant
        parts += [text[at : found.start()], meant]
        starts += [*range(at, found.start()), *[found.start()] * len(meant)]
        ends += [*range(at + 1, found.start() + 1), *[found.end()] * len(meant)]
        at = found.end()
    starts += range(at, len(text))
    ends += range(at + 1, len(text) + 1)
    return Plain("".join(parts) + text[at:], starts, ends)


def language_code(name: str) -> str:
    """The ISO 639 code of a language that is given as de, de-AT, deu or German."""
    from pycountry import languages

    stem = re.split("[-_]", name.strip())[0]
    fields = ("alpha_2", "alpha_3", "bibliographic", "name")
    named = re.compile(rf"(Modern )?{re.escape(stem)} \(", re.IGNORECASE)  # "Modern Greek (1453-)"
    longer = (each for each in languages if hasattr(each, "alpha_2") and named.match(each.name))
    exact = (languages.get(**{key: stem}) for key in fields)
    if not (found := next(filter(None, chain(exact, longer)), None)):
        raise InputError(f"unknown language {name!r}; give its code, such as de")
    return str(getattr(found, "alpha_2", found.alpha_3))


def sentence_spans(text: str, language: str = "en") -> list[Span]:
    """Where each sentence is, without the white space around it. A line break also ends one."""
    spans: list[Span] = []
    waiting = False  # the last span has no words of its own, and goes with the next
    calm = _FACE.sub(lambda face: "☺" * len(face[0]), _SURROGATE.sub("\ufffd", text))
    for line in _LINE.finditer(calm):
        for start, end in pairwise(sorted({0, *_cuts(line[0], language), len(line[0])})):
            piece = line[0][start:end]
            if not (words := piece.strip()):
                continue
            first = line.start() + start + len(piece) - len(piece.lstrip())
            bare, last = not any(map(str.isalnum, words)), first + len(words)
            follows = bool(spans) and (waiting or bare)
            waiting = (waiting or not spans) if bare else bool(_ITEM.fullmatch(words))
            spans.append((spans.pop()[0] if follows else first, last))
    return spans


def _cuts(line: str, language: str) -> Iterator[int]:
    """Closing quotes and emoji stay with the sentence before them, and opening quotes go on."""
    from sentencex import get_sentence_boundaries

    masked = _HIDDEN.sub(" ", line)
    for found in get_sentence_boundaries(language, masked):
        stop = found["start_index"] + len(found["text"].rstrip())
        after = len(masked) - len(masked[stop:].lstrip())
        gap = line[stop:after]
        if after == len(line) or (
            re.match(f"[{_QUOTES}{_CLOSING}]", gap) and _goes_on(line[after])
        ):
            continue
        opens = _OPENS.search(line, max(stop, after - 20), after)
        yield opens.start() if opens else after
    yield from (word.end() for word in _LAST_WORD.finditer(line) if language == "en")
    yield from (face.end() for face in _AFTER_FACE.finditer(line) if face[1].isupper())


def _goes_on(character: str) -> bool:
    return character.islower() or character in ",;:"


def split(reviews: Iterable[Sentence], task: Task, language: str = "en") -> Iterator[Passage]:
    """Each review's sentences, without markup, with its id and their offsets in it.

    A term goes with its sentence. A category is left out, since nothing says where it belongs.
    """
    warned = task.has_spans
    for review in reviews:
        if review.aspects and not warned:
            log.warning("--split ignores the file's aspects, since they name no sentence")
            warned = True
        plain = without_markup(review.text)
        terms = [replace(a, span=plain.span_of(a.span)) for a in review.aspects if a.span]
        terms = terms if task.has_spans else []
        for start, end in _around(sentence_spans(plain.text, language), terms) or [(0, 0)]:
            own = [
                replace(a, span=(max(a.span[0] - start, 0), min(a.span[1], end) - start))
                for a in terms
                if a.span and plain.text[max(a.span[0], start) : min(a.span[1], end)].strip()
            ]
            offsets = (plain.starts[start], plain.ends[end - 1]) if end else (0, 0)
            columns = {**dict(zip(OFFSETS, offsets, strict=True)), **columns_of(review)}
            yield Passage(plain.text[start:end], own, id=review.id, columns=columns)


def _around(spans: Iterable[Span], terms: Sequence[Aspect]) -> list[Span]:
    """The spans, joined wherever a term runs from one into the next."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and any(a.span and a.span[0] < joined[-1][1] <= start < a.span[1] for a in terms):
            start, _ = joined.pop()
        joined.append((start, end))
    return joined


def learnt_from_sentences(schema: Schema) -> bool:
    """Whether the model's training texts were sentences, and not whole reviews."""
    return (schema.text_sentences or (schema.text_length or 0) / _SENTENCE_LENGTH) < _SEVERAL


def split_long(reviews: Iterable[Sentence], task: Task, language: str = "en") -> Iterator[Passage]:
    """Like `split`, but a text stays as it is if it names its aspects or is one plain sentence."""
    for review in reviews:
        stays = review.aspects or _ONE_SENTENCE.fullmatch(review.text)
        own = [] if stays else list(split([review], task, language))
        if len(own) > 1 or (own and _MARKUP.search(review.text)):
            yield from own
        else:
            columns = {OFFSETS[0]: 0, OFFSETS[1]: len(review.text), **columns_of(review)}
            yield with_columns(review, columns)
