"""ACOS: a text, then a cell "first,end CATEGORY polarity first,end" for each opinion."""

import re
from collections.abc import Iterator

from absa.errors import InputError
from absa.readers.opinions import without_opinion_words
from absa.readers.records import Aspect, Sentence, Span, quoted
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.terms import span_of_words, word_spans
from absa.readers.values import category_of

# A spreadsheet may have saved the cells with quotes, or with another separator.
_QUAD = r'"?(-?\d{1,9}),(-?\d{1,9}) ([^\t]{1,200}?) ([012]) -?\d{1,9},-?\d{1,9}"?'
_CELL = re.compile(rf"[\t;,|] ?{_QUAD}")
_QUOTED = re.compile(
    r'"((?:[^" ]|"")(?:[^"]|"")*)"'
)  # a quote that is a token has a space after it
_LABELS = {"0": "negative", "1": "neutral", "2": "positive"}


@Format("acos", "ACOS quadruples", most_lines(_CELL.pattern)).register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: _sentence(line, source))


def _sentence(line: str, source: Source) -> Sentence:
    quads = list(_CELL.finditer(line))
    end = quads[0].start() if quads else len(line)
    text, _, unread = line[:end].partition("\t")
    if unread := (unread + _CELL.sub("", line[end:])).strip('\t;,|" '):
        raise InputError(f"expected a cell such as '1,2 FOOD#QUALITY 0 3,4', not {quoted(unread)}")
    if not quads:
        raise InputError(f"expected a text, a tab and a quadruple, found {quoted(line)}")
    if cell := _QUOTED.fullmatch(text := text.strip()):
        text = cell[1].replace('""', '"')
    words = word_spans(text)
    aspects = [_aspect(quad, words) for quad in quads]
    return Sentence(text, without_opinion_words(aspects, len(quads), source), id=str(source.line))


def _aspect(quad: re.Match[str], words: list[Span]) -> Aspect:
    first, end = int(quad[1]), int(quad[2])
    span = None if first == end == -1 else span_of_words(words, first, end)
    return Aspect(category=category_of(quad[3]), span=span, label=_LABELS[quad[4]])
