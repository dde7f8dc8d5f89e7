"""Telling the text formats apart."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

from absa.io.files import Place, split_lines
from absa.readers import columns, tables
from absa.readers.lines import PLACEHOLDER, TAGGED_WORD

FORMATS = ("csv", "jsonl", "xml", "triples", "tagged", "text")

_HEAD = 30_000  # characters that a format is recognised by
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".json": "jsonl", ".xml": "xml"}
# Not just any tag: a review may begin with <b>.
_XML_START = re.compile(r"<(\?xml|!DOCTYPE|!--|html|(\w+:)?(sentence|review)s?\b)", re.IGNORECASE)
_XML_INSIDE = re.compile(r"<(\w+:)?sentence\b[^<]*<(\w+:)?text\b", re.IGNORECASE)
_JSON_START = re.compile(r'(\[\s*)?\{\s*"')
_JSON_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_FENCE = re.compile(r"^ *(`{3,}|~{3,}) ?\w*[ \t]*$", re.MULTILINE)


def peek(pieces: Iterator[str], place: Place) -> tuple[str, Iterator[str]]:
    """Enough of the text to recognise its format, and the whole of it, less any Markdown fence."""
    head, pieces = _head(pieces)
    fence = _FENCE.search(head)
    if fence and '"' not in head[: fence.start()]:  # after a quote, it may be part of a review
        return _head(_unfenced(pieces, fence[1], place))
    return head, pieces


def _unfenced(pieces: Iterator[str], mark: str, place: Place) -> Iterator[str]:
    for number, line in enumerate(split_lines(pieces, place), 1):
        if mark in line and _FENCE.match(line):
            place.note("lines of a Markdown fence, skipped", line=number)
            line = ""  # so that the others keep their numbers
        yield line + "\n"


def _head(pieces: Iterator[str]) -> tuple[str, Iterator[str]]:
    head = ""
    for piece in pieces:
        head += piece
        if len(head) > _HEAD:  # cut at one place, however a pipe delivered it
            return head[:_HEAD].rpartition("\n")[0].rstrip() or head[:_HEAD], chain([head], pieces)
    return head, iter([head])


def recognise(head: str, name: str, chosen: columns.Chosen, separator: str | None) -> str:
    """By content, and where that leaves doubt, by the file's name or the options given."""
    head = head.lstrip()
    lines = tables.first_lines(head)
    if _XML_START.match(head):
        return "xml"
    if _JSON_START.match(head):
        return "jsonl"
    if tables.DECLARED.match(head):
        return "csv"
    likeliest, above, header = tables.find_header(head, chosen, separator or tables.SEPARATORS)
    roles = columns.recognised(header, chosen)
    if len(roles) > 1 or ("text" in roles and not above and ", " not in lines[0]):
        return "csv"
    if any(PLACEHOLDER in line for line in lines[:6]):
        return "triples"
    if 2 * sum(map(_is_tagged, lines)) > len(lines):
        return "tagged"
    if named := _SUFFIXES.get(PurePath(re.sub(r"\.(gz|zip)$", "", name.lower())).suffix):
        return named
    if _XML_INSIDE.search(head):
        return "xml"
    if any(map(_JSON_LINE.match, lines)):
        return "jsonl"
    # As many cells on each line, and not the commas of prose: a table with unknown names.
    widths = [len(tables.split(line, likeliest)) for line in lines[above : above + 10]]
    regular = len(widths) > 1 and min(widths) == max(widths) > 1
    prose = likeliest + " " in lines[above] and not (roles and above)
    return "csv" if (regular and not prose) or chosen or separator else "text"


def _is_tagged(line: str) -> bool:
    return any(TAGGED_WORD.fullmatch(word) and word.lower() != "y/n" for word in line.split())
