"""What the first lines of separated text say about its separator and its header."""

import csv
import re

from absa.readers import columns
from absa.readers.source import Source

SEPARATORS = ",\t;|"
NO_SEPARATOR = "\x1f"  # in a file of one column, a comma is part of the text
DECLARED = re.compile(r'\s*"?sep=(.)"?\s*$', re.IGNORECASE | re.MULTILINE)  # Excel's first line

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NAME = re.compile(r"(?:[\w.#-]{1,30} )?[\w.#-]{0,30}\w")  # as a column or a row might have


def split(line: str, separator: str) -> list[str]:
    """One line's cells, leniently: for looking at a file, not for reading it."""
    return next(csv.reader([line[:10_000]], delimiter=separator))


def find_header(source: Source, separators: str = SEPARATORS) -> tuple[str, int, list[str]]:
    """The likeliest separator, the number of filled lines above the header, and the header."""
    candidates = [
        (separator, index, split(line, separator))
        for index, line in enumerate(source.first_lines)
        for separator in separators
    ]
    best = max(candidates, key=lambda candidate: columns.likeness(candidate[2], source.chosen))
    if columns.recognised(best[2], source.chosen):
        return best
    return max(candidates[: len(separators)], key=lambda candidate: len(candidate[2]))


def has_row_names(source: Source, separator: str) -> bool:
    """Whether the rows begin with a name that the header has no cell for, as R writes tables."""
    first, *lines = map(with_doubled_quotes, source.first_lines)
    width = len(split(first, separator)) + 1
    rows = [split(line, separator) for line in lines if line.count('"') % 2 == 0]
    named = [row for row in rows if len(row) == width and _NAME.fullmatch(row[0])]
    if not named or len(named) < 0.8 * len(rows) or len({row[0] for row in named}) < len(named):
        return False
    if first[0] == lines[0][0] == '"':  # R quotes names unless it is told not to
        return any(row[-1] for row in named) and lines[0].startswith(f'"{named[0][0]}"{separator}')
    # A separator at the end of each row, or in each text, also gives a cell too many.
    slipped = all(not row[-1] or any(cell[:1] == " " for cell in row) for row in named)
    return separator != " " and not slipped and all(row[0].isdigit() for row in named)


def with_doubled_quotes(line: str) -> str:
    """A line of R's, which puts a backslash before a quote, as CSV has it."""
    return line.replace('\\"', '""')


def single_column(source: Source) -> tuple[list[str], str]:
    """The first lines as one column's cells, and the separator that ends them all, if any."""
    lines = [line.strip() for line in source.first_lines if not DECLARED.match(line)] or [""]
    ending = next((each for each in SEPARATORS if all(x.endswith(each) for x in lines)), "")
    return [line.removesuffix(ending) for line in lines], ending


def is_quoted_column(source: Source) -> bool:
    """Whether the file is one column of texts, some of them quoted, with no name above them."""
    cells, _ = single_column(source)
    is_name = len(cells[0]) < 25 and _NAME.fullmatch(cells[0].strip('"'))
    if is_name or not any(map(_QUOTED.fullmatch, cells)):
        return False
    try:  # the added line closes a cell that the end of the head has cut
        list(csv.reader([*cells, 'end"'], delimiter=NO_SEPARATOR, strict=True))
    except csv.Error:
        return False
    return not columns.recognised(find_header(source)[2], source.chosen)
