"""A text, `####`, and a Python list of its opinions: ASTE, ASQP, M-ABSA and OATS."""

import re
from collections.abc import Iterator
from typing import Any

from absa.errors import InputError
from absa.readers.lists import check_count, literal
from absa.readers.opinions import POLARITIES, without_opinion_words
from absa.readers.records import Aspect, Sentence, Span, quoted
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.terms import first_span, span_of_words, word_spans
from absa.readers.values import category_of, label_of

_SEPARATOR = re.compile(r"(?:#### #### )?####\s*(?=\[)")


@Format("tuples", "text with tuples after ####", most_lines(r"####\s*\[\s*[][(]")).register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: _sentence(line, source))


def _sentence(line: str, source: Source) -> Sentence:
    if not (separator := _SEPARATOR.search(line)):
        raise InputError(f"expected a text, #### and a list, found {quoted(line)}")
    text = line[: separator.start()].rstrip()
    words = word_spans(text)
    items = literal(line[separator.end() :].replace("\xa0", " "), "what follows ####")
    check_count(items)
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
