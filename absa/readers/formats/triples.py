"""Three lines an example: the text with `$T$` for the term, the term, and 1, 0 or -1."""

from collections.abc import Iterator

from absa.errors import InputError
from absa.readers.records import MAX_TEXT, Aspect, Sentence, quoted
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.values import label_of, with_brackets

_PLACEHOLDER = "$T$"
_LABELS = {"1": "positive", "-1": "negative", "0": "neutral"}
_LABELS |= {name: name for name in (*_LABELS.values(), "conflict")}


def _test(source: Source) -> Match:
    marked = any(_PLACEHOLDER in line for line in source.first_lines[:6])
    return Match.MARKERS if marked else Match.NONE


@Format("triples", "three-line $T$ text", _test, joins="neighbours").register
def read(source: Source) -> Iterator[Sentence]:
    lines = map(with_brackets, source.lines())

    def parse(template: str) -> Sentence:
        first = source.line
        if _PLACEHOLDER not in template:
            raise InputError(f"expected a sentence with $T$, found {quoted(template)}")
        term, written = next(lines, ""), next(lines, None)
        if written is None:
            source.line = first
            raise InputError("the file ends before this sentence's label")
        if (label := _LABELS.get(label_of(written) or "")) is None:
            raise InputError(f"expected the label 1, 0 or -1, found {quoted(written)}")
        source.line, start = first, template.index(_PLACEHOLDER)
        aspect = Aspect(span=(start, start + len(term)), label=label)
        enough = MAX_TEXT // len(term) + 1  # to pass the limit; all of them could fill the memory
        return Sentence(template.replace(_PLACEHOLDER, term, enough), [aspect], id=str(first))

    return source.parse(lines, parse)
