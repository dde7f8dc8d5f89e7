"""Three lines an example: the text with `$T$` for the term, the term, and 1, 0 or -1."""

from collections.abc import Iterator
from itertools import islice, pairwise

from absa.errors import InputError
from absa.readers.records import MAX_TEXT, Aspect, Sentence, quoted
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.values import label_of, with_brackets

_PLACEHOLDER = "$T$"
_LABELS = {"1": "positive", "-1": "negative", "0": "neutral"}
_LABELS |= {name: name for name in (*_LABELS.values(), "conflict")}


def _test(source: Source) -> Match:
    marked = [_PLACEHOLDER in line for line in source.first_lines]
    return Match.MARKERS if any(marked[:6]) or 4 * sum(marked) > len(marked) else Match.NONE


@Format("triples", "three-line $T$ text", _test, joins="neighbours").register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(_examples(source), lambda lines: _sentence(lines, source))


def _examples(source: Source) -> Iterator[list[tuple[int, str]]]:
    """The numbered lines of each example. A broken one ends at a label or before the next `$T$`."""
    numbered = ((source.line, with_brackets(line)) for line in source.lines())
    window: list[tuple[int, str]] = []
    while window := window + list(islice(numbered, 3 - len(window))):
        texts = [text for _, text in window]
        size = 3
        if not (_PLACEHOLDER in texts[0] and len(texts) == 3 and _label(texts[2])):
            pairs = enumerate(pairwise(texts), 1)
            size = next((i for i, (a, b) in pairs if _label(a) or _PLACEHOLDER in b), 3)
        yield window[:size]
        del window[:size]


def _sentence(lines: list[tuple[int, str]], source: Source) -> Sentence:
    source.line, template = lines[0]
    if _PLACEHOLDER not in template:
        raise InputError(f"expected a sentence with $T$, found {quoted(template)}")
    if len(lines) < 3:
        raise InputError("this sentence lacks its term or its label")
    (_, term), (line, written) = lines[1:]
    if not (label := _label(written)):
        source.line = line
        raise InputError(f"expected the label 1, 0 or -1, found {quoted(written)}")
    start = template.index(_PLACEHOLDER)
    aspect = Aspect(span=(start, start + len(term)), label=label)
    enough = MAX_TEXT // len(term) + 1  # to pass the limit; all of them could fill the memory
    return Sentence(template.replace(_PLACEHOLDER, term, enough), [aspect], id=str(source.line))


def _label(line: str) -> str | None:
    return _LABELS.get(label_of(line[:40]) or "")
