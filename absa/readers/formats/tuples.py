"""A line with a text and then its opinions.

`tuples` has `####` and a Python list, as in ASTE, ASQP, M-ABSA and OATS:

    The lid is thin .####[([1], [3], 'NEG')]
    The pie was dry .####[['pie', 'food quality', 'negative', 'dry']]
    Big rooms, thin walls.####[['rooms general', 'conflict']]

Numbers count the words between spaces from 0. A term that is `NULL` or empty is implicit, and gives
its category alone. So does one that is not in its text, as happens in M-ABSA's translations.

`acos` has a tab before each quadruple. `1,2` is the term's first word and the one after its last,
`-1,-1` is an implicit term, and 0, 1 and 2 are negative, neutral and positive:

    the pie was dry .    1,2 FOOD#QUALITY 0 3,4

`unified` has tagged words, as in E2E-TBSA and the first ASTE. The text is those words, and a term
is a run of them with the same tag:

    The lid is thin.####The=O lid=T-NEG is=O thin=O .=O

Opinion words, such as "thin" and "dry", are left out, since no model here uses them. An aspect that
is repeated with the same label, as it is for each opinion word, is kept once.
"""

import re
from itertools import groupby
from typing import Any

from absa.errors import InputError
from absa.readers.lists import parsed
from absa.readers.opinions import POLARITIES, without_opinion_words
from absa.readers.records import Aspect, Sentence, Span, quoted
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.terms import first_span, span_of_words, word_spans
from absa.readers.values import category_of, label_of

_SEPARATOR = re.compile(r"(?:#### #### )?####\s*(?=\[)")
# A spreadsheet may have saved the cells with quotes, or with another separator.
_QUAD = r'"?(-?\d{1,9}),(-?\d{1,9}) ([^\t]{1,200}?) ([012]) -?\d{1,9},-?\d{1,9}"?'
_CELL = re.compile(rf"[\t;,|] ?{_QUAD}")
# A quote that is a token has a space after it.
_QUOTED = re.compile(r'"((?:[^" ]|"")(?:[^"]|"")*)"')
_LABELS = {"0": "negative", "1": "neutral", "2": "positive"}
_TAG = r"O|T+-(?:POS|NEG|NEU)"  # ASTE's second term has TT, its third TTT
_WORD = re.compile(rf"(.+)=({_TAG})")


@Format("tuples", "text with tuples after ####", most_lines(r"####\s*\[\s*[][(]")).register_lines
def read_tuples(line: str, source: Source) -> Sentence:
    if not (separator := _SEPARATOR.search(line)):
        raise InputError(f"expected a text, #### and a list, found {quoted(line)}")
    text = line[: separator.start()].rstrip()
    words = word_spans(text)
    items = parsed(line[separator.end() :].replace("\xa0", " "), "text after ####", always=True)
    aspects = [_aspect(item, text, words, source) for item in items]
    worded = sum(len(item) > 3 or (len(item) == 3 and isinstance(item[1], list)) for item in items)
    return Sentence(text, without_opinion_words(aspects, worded, source), id=str(source.line))


def _aspect(item: Any, text: str, words: list[Span], source: Source) -> Aspect | None:
    category, span = "", None
    match item:
        case [[*indices], [*_], str(label)] | [[*indices], str(label)] if all(
            isinstance(index, int) for index in indices
        ):
            if indices and indices != [-1]:
                span = span_of_words(words, min(indices), max(indices) + 1)
        case [str(category), str(label)]:
            pass
        case [str(term), str(category), str(label), *rest] if len(rest) < 2:
            if rest and label_of(label) not in POLARITIES and label_of(str(rest[0])) in POLARITIES:
                label = rest[0]  # some copies put the opinion words before the polarity
            implicit = term.strip().upper() in ("", "NULL")
            if not implicit and not (span := first_span(text, term.strip(), source)):
                # The machine translations of M-ABSA have many of these.
                source.note("terms that are not in their text, kept as their category alone")
        case _:
            raise InputError(f"{quoted(item)} is no triplet or quadruple of a known kind")
    if (name := category_of(category)) or span:
        return Aspect(category=name, span=span, label=label_of(label))
    source.note("labels without an aspect, skipped")
    return None


@Format("acos", "ACOS quadruples", most_lines(_CELL.pattern)).register_lines
def read_acos(line: str, source: Source) -> Sentence:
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
    aspects = [_acos_aspect(quad, words) for quad in quads]
    return Sentence(text, without_opinion_words(aspects, len(quads), source), id=str(source.line))


def _acos_aspect(quad: re.Match[str], words: list[Span]) -> Aspect:
    first, end = int(quad[1]), int(quad[2])
    span = None if first == end == -1 else span_of_words(words, first, end)
    return Aspect(category=category_of(quad[3]), span=span, label=_LABELS[quad[4]])


@Format(
    "unified", "text with word=tag after ####", most_lines(rf"####\S+=({_TAG})\b")
).register_lines
def read_unified(line: str, source: Source) -> Sentence:
    _, tagged, *opinion_words = line.split("####") if "####" in line else ("", line)
    matches = list(filter(None, map(_WORD.fullmatch, tagged.split())))
    if not matches or len(matches) < len(tagged.split()):
        raise InputError(f"expected words such as soup=T-POS after ####, found {quoted(tagged)}")
    text = " ".join(match[1] for match in matches)
    words, aspects = word_spans(text), []
    for tag, run in groupby(range(len(matches)), key=lambda i: matches[i][2]):
        if tag != "O":
            indices = list(run)
            span = span_of_words(words, indices[0], indices[-1] + 1)
            aspects.append(Aspect(span=span, label=label_of(tag[-3:])))
    worded = len(aspects) if opinion_words else 0
    return Sentence(text, without_opinion_words(aspects, worded, source), id=str(source.line))
