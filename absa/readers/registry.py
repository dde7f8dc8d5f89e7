"""The known formats, and the choice among them."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from absa.readers.records import Sentence
from absa.readers.source import Source

Read = Callable[[Source], Iterator[Sentence]]
Joins = Literal["never", "neighbours", "anywhere"]  # which rows with one text are one sentence


class Match(IntEnum):
    """What speaks for a format, from the weakest evidence to the strongest."""

    NONE = 0
    SHAPE = 1  # the lines could be of this format
    TRACE = 2  # its syntax shows somewhere
    SUFFIX = 3  # the file is named so
    MARKERS = 4  # the lines have its markers
    HEADER = 5  # a row names the columns
    ALL_MARKED = 6  # the first line has its markers too, so it is no header
    CERTAIN = 7  # the content can be nothing else


class Format(NamedTuple):
    """A file format. Decorate its reader with `Format(...).register`.

    Args:
        name: What `--input-format` calls it.
        title: What messages call it.
        test: How well a text file's first lines match it.
        suffixes: The endings of its files' names.
        signatures: The first bytes of a binary format.
        joins: Which rows with one text are one sentence.
    """

    name: str
    title: str
    test: Callable[[Source], Match] = lambda source: Match.NONE
    suffixes: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()
    joins: Joins = "never"

    def register(self, read: Read) -> Read:
        FORMATS[self.name] = self, read
        return read

    def register_lines(self, parse: Callable[[str, Source], Sentence]) -> Read:
        """For a format with a sentence on each line that is not blank."""
        return self.register(
            lambda source: source.parse(source.lines(), lambda x: parse(x, source))
        )


FORMATS: dict[str, tuple[Format, Read]] = {}


def most_lines(pattern: str) -> Callable[[Source], Match]:
    """The test of a format whose lines have `pattern` in them."""

    def test(source: Source) -> Match:
        found = [bool(re.search(pattern, line.strip())) for line in source.first_lines]
        if 2 * sum(found) < len(found):
            return Match.NONE
        return Match.ALL_MARKED if found[0] else Match.MARKERS

    return test


def choose(source: Source) -> tuple[Format, Read]:
    """The binary format that the file has, else the named one, else the one that matches best."""
    for format, read in FORMATS.values():
        if source.first_bytes.startswith(format.signatures):
            return format, read
    if source.options.format or source.is_typed:
        return FORMATS[source.options.format or "text"]
    matches = {
        name: max(format.test(source), Match.SUFFIX * (source.suffix in format.suffixes))
        for name, (format, _) in FORMATS.items()
    }
    return FORMATS[max(matches, key=matches.__getitem__) if any(matches.values()) else "text"]
