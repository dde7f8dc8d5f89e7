"""Tables with a header row: separated text, and the sheets that `workbooks` reads."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from absa.errors import InputError
from absa.io.files import MAX_RECORD, Place, split_lines
from absa.readers import columns
from absa.readers.records import Sentence
from absa.readers.rows import Rows

Row = tuple[int, list[str]]  # its first line, and its cells

SEPARATORS = ",\t;|"

DECLARED = re.compile(r'\s*"?sep=(.)"?\s*$', re.IGNORECASE | re.MULTILINE)  # Excel's first line


def read_table(
    numbered: Iterable[Row], rows: Rows, kind: str, *, ragged: bool
) -> Iterator[Sentence]:
    """In a `ragged` table, a row's width says nothing about whether its cells have slipped."""
    place = rows.place
    filled = (row for row in numbered if any(map(str.strip, row[1])))
    top = list(islice(filled, columns.HEADER_ROWS))
    if not top:
        raise InputError(f"{place.name} is empty")
    index = max(range(len(top)), key=lambda i: columns.likeness(top[i][1], rows.chosen))
    if index:
        place.line = top[0][0]
        place.note("rows above the header, skipped", index)
    place.line, header = top[index]
    width = columns.width(header)
    names = tuple(header[:width])
    try:
        roles = rows.roles(names)
        if "text" not in roles:
            plain = "" if ragged else ", or give --input-format text for one review a line"
            raise InputError(f"{columns.missing('text', names, rows.chosen)}{plain}")
    except InputError as error:
        raise place.error(error) from None
    place.layout = f"{kind} with {columns.describe(names, roles)}"
    if not roles.keys() & {*columns.NAMING, "label"}:  # else they may be keys in a list's objects
        rows.check_chosen(names)

    for place.line, cells in chain(top[index + 1 :], filled):
        if len(cells) < width:
            if not ragged:
                place.note("rows with fewer cells than the header, filled with blanks")
            cells += [""] * (width - len(cells))
        elif len(cells) > width and not ragged and columns.width(cells) > width:
            raise place.error(
                f"{columns.width(cells)} cells under a header of {width}; "
                "put quotes around a text that contains the separator"
            )
        if cells == header and width > 1:
            place.note("repeats of the header, skipped")
        else:
            sentence = rows.sentence(names, cells, place.line)
            if sentence.aspects:
                rows.check_chosen(names)
            yield sentence
    place.line = top[index][0]
    rows.check_chosen(names)


def read_separated(
    pieces: Iterable[str], head: str, rows: Rows, separator: str | None
) -> Iterator[Sentence]:
    declared = DECLARED.match(head)
    separator = separator or (declared and declared[1]) or find_header(head, rows.chosen)[0]
    _, _, header = find_header(head, rows.chosen, separator)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    numbered = _parse(split_lines(pieces, rows.place), rows.place, separator, header)
    if declared:
        numbered = (row for row in numbered if row[0] > head.count("\n", 0, declared.start(1)) + 1)
    kind = f"a table separated by {separator!r}" if len(header) > 1 else "a table"
    return read_table(numbered, rows, kind, ragged=False)


def find_header(
    head: str, chosen: columns.Chosen, separators: str = SEPARATORS
) -> tuple[str, int, list[str]]:
    """The likeliest separator and header, and how many filled lines lie above that."""
    lines = first_lines(head)
    candidates = (
        (separator, index, split(line, separator))
        for index, line in enumerate(lines)
        for separator in separators
    )
    best = max(candidates, key=lambda candidate: columns.likeness(candidate[2], chosen))
    if columns.recognised(best[2], chosen):
        return best
    firsts = [(separator, 0, split(lines[0], separator)) for separator in separators]
    return max(firsts, key=lambda candidate: len(candidate[2]))


def first_lines(head: str) -> list[str]:
    return list(islice(filter(str.strip, head.split("\n")), columns.HEADER_ROWS)) or [""]


def split(line: str, separator: str) -> list[str]:
    """One line's cells, leniently: for looking at a file, not for reading it."""
    return next(csv.reader([line[:10_000]], delimiter=separator))


def _parse(lines: Iterator[str], place: Place, separator: str, header: list[str]) -> Iterator[Row]:
    """Strict CSV, except that tab-separated and one-column files may be written without quoting."""
    width = len(header)
    padded = width > 1 and separator != " " and all(c[:1] in (" ", "") for c in header[1:])
    separator = separator if width > 1 else "\x1f"  # one column: a comma is part of the text
    again: deque[str] = deque()  # lines that a stray quote took, to be read anew
    taken: list[str] = []  # the lines of the row being read
    number = 1

    def feed() -> str | None:
        nonlocal number
        line = again.popleft() if again else next(lines, None)
        while line == "" and not (taken or again):  # a shortcut past blank lines
            number, line = number + 1, next(lines, None)
        if line is not None:
            taken.append(line)
            if len(taken) > 10_000:
                raise csv.Error
        return None if line is None else line + "\n"

    def reader() -> Iterator[list[str]]:
        source = iter(feed, None)
        return csv.reader(source, delimiter=separator, strict=True, skipinitialspace=padded)

    def whole(line: str) -> bool:
        return separator in "\t\x1f" and line.count(separator) == width - 1

    records = reader()
    while True:
        taken.clear()
        try:
            cells = next(records, None)
            # Two stray quotes would swallow the rows between them.
            stray = len(taken) > 1 and width > 1 and all(map(whole, taken))
        except csv.Error:
            if not whole(taken[0]):
                problem = 'a quote is not closed, or not doubled ("") inside a quoted cell'
                raise place.error(problem, number) from None
            stray, records = True, reader()
        if stray:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].split(separator)
        if cells is None:
            return
        yield number, cells
        number += len(taken)
