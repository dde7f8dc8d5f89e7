"""One line an example: the term is the first run of words that end in /p, /n or /0."""

import re
from collections.abc import Iterator
from itertools import takewhile

from absa.errors import InputError
from absa.readers.records import Aspect, Sentence
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.values import with_brackets

_TAGGED = re.compile(r"(.+)/([pn0])")
_LABELS = {"p": "positive", "n": "negative", "0": "neutral"}


def _test(source: Source) -> Match:
    lines = [line.split() for line in source.first_lines]
    tagged = sum(any(_TAGGED.fullmatch(w) and w.lower() != "y/n" for w in line) for line in lines)
    return Match.MARKERS if 2 * tagged > len(lines) else Match.NONE


@Format("tagged", "tagged word/p text", _test, joins="neighbours").register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: _sentence(line, str(source.line)))


def _sentence(line: str, id: str) -> Sentence:
    words = with_brackets(line).split()
    matches = [_TAGGED.fullmatch(word) for word in words]
    first = next((i for i, match in enumerate(matches) if match), None)
    if first is None:
        raise InputError("no word ends in /p, /n or /0")
    run = [match for match in takewhile(bool, matches[first:]) if match]
    before = "".join(word + " " for word in words[:first])
    term = " ".join(match[1] for match in run)
    # Splitting a run where its tags differ would let the labels decide the term's words.
    labels = {_LABELS[match[2]] for match in run}
    label = labels.pop() if len(labels) == 1 else "conflict"
    aspect = Aspect(span=(len(before), len(before) + len(term)), label=label)
    return Sentence(" ".join([before + term, *words[first + len(run) :]]), [aspect], id=id)
