"""One term an example, as TWITTER, TNet and PSS publish them.

`triples` has three lines: the text, the term, and 1, 0, -1 or a label's name. Every `$T$` stands
for the term's text, and the first is the term:

    my $T$ broke again
    new phone
    -1

`tagged` has one line, in which the term is the first run of words that end in /p, /n or /0. A run
with differing tags is one term, labelled `conflict`:

    the fish/p soup/p was worth $9/person

In both, `-LRB-` and its kin become brackets, the id is the line number, and neighbouring examples
with the same text are one sentence.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile

from absa.errors import InputError
from absa.readers.records import MAX_TEXT, Aspect, Sentence, quoted
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.terms import span_of_words, word_spans
from absa.readers.values import label_of, with_brackets

_PLACEHOLDER = "$T$"
_LABELS = {"1": "positive", "-1": "negative", "0": "neutral"}
_LABELS |= {name: name for name in (*_LABELS.values(), "conflict")}
_TAGGED = re.compile(r"(.+)/([pn0])")
_TAGS = {"p": "positive", "n": "negative", "0": "neutral"}


def _test_triples(source: Source) -> Match:
    marked = [_PLACEHOLDER in line for line in source.first_lines]
    return Match.MARKERS if any(marked[:6]) or 4 * sum(marked) > len(marked) else Match.NONE


@Format("triples", "three-line $T$ text", _test_triples, joins="neighbours").register
def read_triples(source: Source) -> Iterator[Sentence]:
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


def _test_tagged(source: Source) -> Match:
    lines = [line.split() for line in source.first_lines]
    tagged = sum(any(_TAGGED.fullmatch(w) and w.lower() != "y/n" for w in line) for line in lines)
    return Match.MARKERS if 2 * tagged > len(lines) else Match.NONE


@Format("tagged", "tagged word/p text", _test_tagged, joins="neighbours").register_lines
def read_tagged(line: str, source: Source) -> Sentence:
    words = with_brackets(line).split()
    matches = [_TAGGED.fullmatch(word) for word in words]
    first = next((i for i, match in enumerate(matches) if match), None)
    if first is None:
        raise InputError("no word ends in /p, /n or /0")
    run = [match for match in takewhile(bool, matches[first:]) if match]
    words[first : first + len(run)] = [match[1] for match in run]
    span = span_of_words(word_spans(text := " ".join(words)), first, first + len(run))
    # Splitting a run where its tags differ would let the labels decide the term's words.
    labels = {_TAGS[match[2]] for match in run}
    label = labels.pop() if len(labels) == 1 else "conflict"
    return Sentence(text, [Aspect(span=span, label=label)], id=str(source.line))
