"""CSV, TSV and tables with any other separator.

The header may be one cell short if each row begins with its name, as R's `write.table` has it. One
column of texts with CSV's quoting needs no header, unless its first cell could be a name.
"""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from absa.io.files import MAX_RECORD, split_lines
from absa.readers import columns, dialects
from absa.readers.dialects import DECLARED, NO_SEPARATOR, SEPARATORS
from absa.readers.records import Sentence
from absa.readers.registry import Format, Match
from absa.readers.source import Source
from absa.readers.tables import Row, read_table

Lines = Iterator[tuple[int, str]]  # with their numbers

_MAX_LINES = 10_000  # in one row


def _test(source: Source) -> Match:
    if DECLARED.match(source.head):
        return Match.CERTAIN
    lines, given = source.first_lines, source.options.separator
    separator, above, header = dialects.find_header(source, given or SEPARATORS)
    roles = columns.recognised(header, source.chosen)
    if len(roles) > 1 or ("text" in roles and not above and ", " not in lines[0]):
        return Match.HEADER
    if dialects.has_row_names(source, " "):
        return Match.SHAPE
    cells, _ = dialects.single_column(source)
    quoted = [cell[0] == '"' for cell in cells if "," in cell or '""' in cell]
    if quoted and all(quoted) and dialects.is_quoted_column(source):
        return Match.SHAPE
    # As many cells on each line, and not the commas of prose: a table with unknown names.
    widths = [len(dialects.split(line, separator)) for line in lines[above : above + 10]]
    regular = len(widths) > 1 and min(widths) == max(widths) > 1
    prose = separator + " " in lines[above] and not (roles and above)
    return Match.SHAPE if (regular and not prose) or source.chosen or given else Match.NONE


@Format("csv", "a table", _test, (".csv", ".tsv"), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    declared = DECLARED.match(source.head)
    skipped = source.head.count("\n", 0, declared.start(1)) + 1 if declared else 0
    lines: Lines = islice(enumerate(split_lines(source.pieces, source), 1), skipped, None)
    if not (source.options.separator or source.chosen) and dialects.is_quoted_column(source):
        return _read_column(lines, source)
    given = source.options.separator or (declared and declared[1])
    separator, above, header = dialects.find_header(source, given or SEPARATORS)
    candidates = given or (separator if len(header) > 1 and not above else SEPARATORS + " ")
    if found := next((each for each in candidates if dialects.has_row_names(source, each)), None):
        separator, header = found, ["", *dialects.split(source.first_lines[0], found)]
        lines = _from_r(lines, separator)
    kind = f"a table separated by {separator!r}" if len(header) > 1 else "a table"
    return read_table(_rows(lines, source, separator, header), source, kind, ragged=False)


def _from_r(lines: Lines, separator: str) -> Lines:
    """R's table as CSV, with a header cell for the rows' names."""
    number, header = next(line for line in lines if line[1].strip())
    yield number, f'""{separator}{header}'
    yield from ((number, dialects.with_doubled_quotes(line)) for number, line in lines)


def _read_column(lines: Lines, source: Source) -> Iterator[Sentence]:
    def parse(row: Row) -> Sentence | None:
        source.line, text = row[0], NO_SEPARATOR.join(row[1]).strip()
        return Sentence(text, id=str(source.line)) if text else None

    source.layout = "one quoted column with no header"
    source.note("first rows taken as a text, since they name no column")
    _, ending = dialects.single_column(source)
    lines = ((number, line.rstrip().removesuffix(ending)) for number, line in lines)
    return source.parse(_rows(lines, source, NO_SEPARATOR, [""]), parse)


def _rows(lines: Lines, source: Source, separator: str, header: list[str]) -> Iterator[Row]:
    """Strict CSV, except that tab-separated and one-column files may be written without quoting."""
    width = len(header)
    padded = width > 1 and separator != " " and all(c[:1] in (" ", "") for c in header[1:])
    separator = separator if width > 1 else NO_SEPARATOR
    dialect = csv.reader((), delimiter=separator, strict=True, skipinitialspace=padded).dialect
    taken: list[tuple[int, str]] = []  # the lines of the row being read
    again: deque[tuple[int, str]] = deque()  # lines that a stray quote took, to be read anew

    def take(line: tuple[int, str]) -> str:
        taken.append(line)
        return line[1] + "\n"

    def is_unquoted_row(line: tuple[int, str]) -> bool:
        return separator in ("\t", NO_SEPARATOR) and line[1].count(separator) == width - 1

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
            cells = next(csv.reader(map(take, chain([first], following)), dialect))
        except csv.Error:
            cells = None
        # Two stray quotes would swallow the rows between them.
        if cells is None or (len(taken) > 1 and width > 1 and all(map(is_unquoted_row, taken))):
            again.extend(taken[1:])
            if not is_unquoted_row(first):
                problem = 'a quote is not closed, or not doubled ("") inside a quoted cell'
                source.bad_row(problem, number)
                continue
            cells = line.split(separator)
        yield number, cells
