"""PyABSA's two formats for terms.

`atepc` has a token a line, with its tag and polarity, and a blank line after a sentence:

    The O -100
    lid B-ASP Negative
    creaks O -100

A sentence is repeated for each of its terms. Every copy tags them all, and labels one. Neighbouring
copies are joined, and a term that none labels is left out. The text is the tokens and spaces.

`marked`, an .inference file, has a label for each term, with commas between them, or no labels:

    The [B-ASP]lid[E-ASP] creaks . $LABEL$ Negative

If one term is marked several times and has one label, the first is taken. The earlier marks `[ASP]`
and `!sent!` are read too.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby, islice

from absa.errors import InputError
from absa.io.files import split_lines
from absa.readers.records import MAX_TEXT, Aspect, Sentence, quoted
from absa.readers.registry import Format, most_lines
from absa.readers.source import Source
from absa.readers.values import label_of, with_brackets

_TAG = r"O|[BI]-(?:ASP|POS|NEG|NEU)"
_ROW = re.compile(rf"(?:(.*?\S)\s+)??({_TAG})(?:\s+(\S+))?")  # a token may have been a space
_UNLABELLED = ("-100", "-999")
_MAX_LINE = 1_000  # characters
_MARK = re.compile(r"\[(?:[BE]-)?ASP\]")  # earlier releases write [ASP] on both sides
_LABELS = re.compile(r"\$LABEL\$|!sent!")
_MARKED = most_lines(f"{_MARK.pattern}|{_LABELS.pattern}")


@Format(
    "atepc", "a token a line", most_lines(rf"^\S+[ \t]({_TAG})([ \t]\S+)?$"), (".atepc",)
).register
def read_atepc(source: Source) -> Iterator[Sentence]:
    copies = source.parse(_blocks(source), lambda block: _copy(block, source))
    for _, same in groupby(copies, key=lambda copy: copy.text):
        first, *others = same
        aspects = [aspect for copy in (first, *others) for aspect in copy.aspects]
        labelled = [aspect for aspect in aspects if aspect.label]
        unlabelled = {aspect.span for aspect in aspects} - {aspect.span for aspect in labelled}
        if labelled and unlabelled:
            what = "tagged terms that no copy of their sentence labels, left out"
            source.note(what, len(unlabelled), int(str(first.id)))
        yield replace(first, aspects=labelled or list(dict.fromkeys(aspects)))


def _blocks(source: Source) -> Iterator[list[tuple[int, str]]]:
    """The numbered lines of each copy. Those past the longest text are not kept."""
    numbered = enumerate(map(str.strip, split_lines(source.pieces, source)), 1)
    for filled, lines in groupby(numbered, key=lambda line: bool(line[1])):
        if filled:
            yield list(islice(lines, MAX_TEXT))


def _copy(block: list[tuple[int, str]], source: Source) -> Sentence:
    rows = []
    for source.line, line in block:
        if len(line) > _MAX_LINE or not (row := _ROW.fullmatch(line)):
            raise InputError(f"expected a token, O, B-ASP or I-ASP and a polarity: {quoted(line)}")
        rows.append(row.groups())
    source.line = block[0][0]
    # Early files write -1 for no polarity, on the tokens outside terms too.
    unlabelled = {*_UNLABELLED, *(label for _, tag, label in rows if (tag, label) == ("O", "-1"))}
    terms: list[Aspect] = []
    start = 0
    for token, tag, written in filter(lambda row: row[0], rows):
        end = start + len(token)
        if tag != "O":
            written = tag[2:] if tag[2:] != "ASP" else written
            label = None if written in unlabelled else label_of(written or "")
            last = terms[-1].span if terms and tag[0] == "I" else None
            if last and last[1] == start - 1:
                terms[-1] = Aspect(span=(last[0], end), label=terms[-1].label or label)
            else:
                terms.append(Aspect(span=(start, end), label=label))
        start = end + 1
    return Sentence(" ".join(row[0] for row in rows if row[0]), terms, id=str(source.line))


@Format("marked", "text with marked terms", _MARKED, joins="neighbours").register_lines
def read_marked(line: str, source: Source) -> Sentence:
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
