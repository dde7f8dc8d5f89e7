"""The line-based formats: plain text, and for aspect terms `$T$` triples and `word/p` tags."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from absa.errors import InputError
from absa.io.files import Place, split_lines
from absa.readers.records import MAX_TEXT, Aspect, Sentence, quoted
from absa.readers.values import label_of

PLACEHOLDER = "$T$"
TAGGED_WORD = re.compile(r"(.+)/([pn0])")

_TAGS = {"p": "positive", "n": "negative", "0": "neutral"}
_LABELS = {"1": "positive", "-1": "negative", "0": "neutral"}
_LABELS |= {name: name for name in (*_TAGS.values(), "conflict")}
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS))


def read_plain(pieces: Iterable[str], place: Place) -> Iterator[Sentence]:
    place.layout = "plain text, one review a line"
    for line in _lines(pieces, place):
        yield _sentence(line, [], place)


def read_triples(pieces: Iterable[str], place: Place) -> Iterator[Sentence]:
    """Three lines an example: the text with `$T$` for the term, the term, and 1, 0 or -1."""
    place.layout = "three-line $T$ text"
    lines = map(_with_brackets, _lines(pieces, place))
    for template in lines:
        first = place.line
        if PLACEHOLDER not in template:
            raise place.error(f"expected a sentence with $T$, found {quoted(template)}")
        term, written = next(lines, ""), next(lines, None)
        if written is None:
            raise place.error("the file ends before this sentence's label", first)
        if (label := _LABELS.get(label_of(written) or "")) is None:
            raise place.error(f"expected the label 1, 0 or -1, found {quoted(written)}")
        place.line, start = first, template.index(PLACEHOLDER)
        aspect = Aspect(span=(start, start + len(term)), label=label)
        enough = MAX_TEXT // len(term) + 1  # to pass the limit; all of them could fill the memory
        yield _sentence(template.replace(PLACEHOLDER, term, enough), [aspect], place)


def read_tagged(pieces: Iterable[str], place: Place) -> Iterator[Sentence]:
    """One line an example: the term is the first run of words that end in /p, /n or /0."""
    place.layout = "tagged word/p text"
    for line in map(_with_brackets, _lines(pieces, place)):
        words = line.split()
        matches = [TAGGED_WORD.fullmatch(word) for word in words]
        first = next((i for i, match in enumerate(matches) if match), None)
        if first is None:
            raise place.error("no word ends in /p, /n or /0")
        run = [match for match in takewhile(bool, matches[first:]) if match]
        before = "".join(word + " " for word in words[:first])
        term = " ".join(match[1] for match in run)
        # Splitting a run where its tags differ would let the labels decide the term's words.
        labels = {_TAGS[match[2]] for match in run}
        label = labels.pop() if len(labels) == 1 else "conflict"
        aspect = Aspect(span=(len(before), len(before) + len(term)), label=label)
        yield _sentence(" ".join([before + term, *words[first + len(run) :]]), [aspect], place)


def _lines(pieces: Iterable[str], place: Place) -> Iterator[str]:
    """The lines that are not blank, with `place` following them."""
    for number, line in enumerate(split_lines(pieces, place), 1):
        if line := line.strip():
            place.line = number
            yield line


def _with_brackets(line: str) -> str:
    """Undo the Penn Treebank's names for brackets."""
    return _BRACKET.sub(lambda match: _BRACKETS[match[0]], line)


def _sentence(text: str, aspects: list[Aspect], place: Place) -> Sentence:
    try:
        return Sentence(text, aspects, id=str(place.line))
    except InputError as error:
        raise place.error(error) from None
