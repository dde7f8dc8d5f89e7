"""CSV, TSV and tables with any other separator."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from absa.io.files import MAX_RECORD, split_lines
from absa.readers import columns
from absa.readers.records import Sentence
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.tables import Row, read_table

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # in a file of one column, a comma is part of the text
_DECLARED = re.compile(r'\s*"?sep=(.)"?\s*$', re.IGNORECASE | re.MULTILINE)  # Excel's first line
_MAX_LINES = 10_000  # in one row


def _test(source: Source) -> Match:
    if _DECLARED.match(source.head):
        return Match.CERTAIN
    lines, given = source.first_lines, source.options.separator
    separator, above, header = _find_header(source, given or _SEPARATORS)
    roles = columns.recognised(header, source.chosen)
    if len(roles) > 1 or ("text" in roles and not above and ", " not in lines[0]):
        return Match.HEADER
    # As many cells on each line, and not the commas of prose: a table with unknown names.
    widths = [len(_split(line, separator)) for line in lines[above : above + 10]]
    regular = len(widths) > 1 and min(widths) == max(widths) > 1
    prose = separator + " " in lines[above] and not (roles and above)
    return Match.SHAPE if (regular and not prose) or source.chosen or given else Match.NONE


@Format("csv", "a table", _test, (".csv", ".tsv"), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    declared = _DECLARED.match(source.head)
    given = source.options.separator or (declared and declared[1])
    separator, _, header = _find_header(source, given or _SEPARATORS)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    skipped = source.head.count("\n", 0, declared.start(1)) + 1 if declared else 0
    lines = islice(enumerate(split_lines(source.pieces, source), 1), skipped, None)
    kind = f"a table separated by {separator!r}" if len(header) > 1 else "a table"
    return read_table(_rows(lines, source, separator, header), source, kind, ragged=False)


def _find_header(source: Source, separators: str) -> tuple[str, int, list[str]]:
    """The likeliest separator, the number of filled lines above the header, and the header."""
    candidates = [
        (separator, index, _split(line, separator))
        for index, line in enumerate(source.first_lines)
        for separator in separators
    ]
    best = max(candidates, key=lambda candidate: columns.likeness(candidate[2], source.chosen))
    if columns.recognised(best[2], source.chosen):
        return best
    return max(candidates[: len(separators)], key=lambda candidate: len(candidate[2]))


def _split(line: str, separator: str) -> list[str]:
    """One line's cells, leniently: for looking at a file, not for reading it."""
    return next(csv.reader([line[:10_000]], delimiter=separator))


def _rows(
    lines: Iterator[tuple[int, str]], source: Source, separator: str, header: list[str]
) -> Iterator[Row]:
    """Strict CSV, except that tab-separated and one-column files may be written without quoting."""
    width = len(header)
    padded = width > 1 and separator != " " and all(c[:1] in (" ", "") for c in header[1:])
    separator = separator if width > 1 else _NO_SEPARATOR
    dialect = csv.reader((), delimiter=separator, strict=True, skipinitialspace=padded).dialect
    taken: list[tuple[int, str]] = []  # the lines of the row being read
    again: deque[tuple[int, str]] = deque()  # lines that a stray quote took, to be read anew

    def take(lines: Iterable[tuple[int, str]]) -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line[1] + "\n"

    def is_unquoted_row(line: tuple[int, str]) -> bool:
        return separator in ("\t", _NO_SEPARATOR) and line[1].count(separator) == width - 1

    while first := (again.popleft() if again else next(lines, None)):
        number, line = first
        if '"' not in line and not padded:
            yield number, line.split(separator)
            continue
        # Of the lines to read anew, only the last may open a cell of several lines. Otherwise
        # each of many stray quotes would take the same lines again.
        following = islice(lines, 0 if again else _MAX_LINES - 1)
        taken.clear()
        try:
            cells = next(csv.reader(take(chain([first], following)), dialect))
        except csv.Error:
            cells = None
        # Two stray quotes would swallow the rows between them.
        if cells is None or (len(taken) > 1 and width > 1 and all(map(is_unquoted_row, taken))):
            again.extend(taken[1:])
            if not is_unquoted_row(first):
                problem = 'a quote is not closed, or not doubled ("") inside a quoted cell'
                raise source.error(problem, number)
            cells = line.split(separator)
        yield number, cells
