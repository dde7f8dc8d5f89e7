"""PyABSA's .inference: terms between `[B-ASP]` and `[E-ASP]`, and their labels after `$LABEL$`."""

import re
from collections.abc import Iterator
from itertools import accumulate

from absa.errors import InputError
from absa.readers.records import Aspect, Sentence
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.values import label_of, with_brackets

_MARK = re.compile(r"\[(?:[BE]-)?ASP\]")  # earlier releases write [ASP] on both sides
_LABELS = re.compile(r"\$LABEL\$|!sent!")
_test = most_lines(f"{_MARK.pattern}|{_LABELS.pattern}")


@Format("marked", "text with marked terms", _test, joins="neighbours").register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: _sentence(line, source))


def _sentence(line: str, source: Source) -> Sentence:
    marked, *written = _LABELS.split(with_brackets(line), maxsplit=1)
    labels = [label_of(label) for label in "".join(written).split(",") if label.strip()]
    parts = _MARK.split(marked.rstrip())  # terms are at the odd positions
    if len(parts) % 2 == 0:
        raise InputError("a term's opening or closing mark is missing")
    ends, terms = list(accumulate(map(len, parts))), parts[1::2]
    spans = [
        (end - len(term.lstrip()), end - len(term) + len(term.rstrip()))
        for term, end in zip(terms, ends[1::2], strict=True)
    ]
    if len(labels) == 1 and len(set(terms)) == 1:  # made from a text with $T$ in several places
        spans = spans[:1]
    if labels and not spans:
        source.note("labels without an aspect, skipped")
    elif labels and len(labels) != len(spans):
        raise InputError(f"the line marks {len(spans)} terms and has {len(labels)} labels")
    aspects = [
        Aspect(span=span, label=labels[i] if labels else None) for i, span in enumerate(spans)
    ]
    return Sentence("".join(parts), aspects, id=str(source.line))
