"""Reading a table: rows under a header, or records that name their own cells."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.readers import columns
from absa.readers.records import Sentence, quoted
from absa.readers.rows import Rows
from absa.readers.source import Source

Row = tuple[int, list[str]]  # its first line, and its cells


class Record(NamedTuple):
    """An object of JSON or Parquet. `id` serves if it has none of its own."""

    line: int
    id: object
    value: Any


def read_records(records: Iterator[Record], source: Source, kind: str) -> Iterator[Sentence]:
    rows = Rows(source)
    names: tuple[str, ...] = ()

    def parse(record: Record) -> Sentence:
        nonlocal names
        source.line, id, value = record
        if not isinstance(value, dict | str):
            raise InputError(f"expected a JSON object, found {quoted(value)}")
        cells = value if isinstance(value, dict) else {source.chosen.get("text", "text"): value}
        keys = tuple(cells)
        if len(keys) > len(names):  # the fullest object stands for the file
            source.layout, names = f"{kind} with {rows.describe(keys)}", keys
        return rows.sentence(keys, list(cells.values()), id)

    top, fault = list(islice(records, 1)), None
    if top and isinstance(top[0].value, dict) and rows.may_be_wide(tuple(top[0].value)):
        # A pipe whose format is named is answered row by row, so it cannot be read ahead.
        live = source.name == "standard input" and source.options.format
        try:
            top.extend(islice(records, 0 if live else columns.HEADER_ROWS))
        except InputError as error:  # the rows before it are still answered
            fault = error
        objects = [value for _, _, value in top if isinstance(value, dict)]
        rows.find_categories((tuple(value), list(value.values())) for value in objects)
    yield from source.parse(chain(top, records), parse)
    if fault:
        raise fault
    rows.check_chosen(names)


def read_table(
    numbered: Iterable[Row], source: Source, kind: str, *, ragged: bool
) -> Iterator[Sentence]:
    """In a `ragged` table, a row's width says nothing about whether its cells have slipped."""
    rows = Rows(source)
    filled = (row for row in numbered if any(map(str.strip, row[1])))
    top = list(islice(filled, columns.HEADER_ROWS))
    if not top:
        raise InputError(f"{source.name} is empty")
    index = max(range(len(top)), key=lambda i: columns.likeness(top[i][1], rows.chosen))
    if index:
        source.line = top[0][0]
        source.note("rows above the header, skipped", index)
    source.line, header = top[index]
    width = columns.width(header)
    names = tuple(header[:width])
    try:
        roles = rows.roles(names)
        if "text" not in roles:
            plain = "" if ragged else ", or give --input-format text for one review a line"
            raise InputError(f"{columns.missing('text', names, rows.chosen)}{plain}")
    except InputError as error:
        raise source.error(error) from None
    if rows.may_be_wide(names):
        sample = [cells for _, cells in top[index + 1 :] if cells != header]
        rows.find_categories((names, cells + [""] * width) for cells in sample or [[]])
    source.layout = f"{kind} with {rows.describe(names)}"
    if not roles.keys() & {*columns.NAMING, "label"}:  # else they may be keys in a list's objects
        rows.check_chosen(names)

    def parse(row: Row) -> Sentence | None:
        source.line, cells = row
        if len(cells) < width:
            if not ragged:
                source.note("rows with fewer cells than the header, filled with blanks")
            cells += [""] * (width - len(cells))
        elif len(cells) > width and not ragged and columns.width(cells) > width:
            raise InputError(
                f"{columns.width(cells)} cells under a header of {width}; "
                "put quotes around a text that contains the separator"
            )
        if cells == header and width > 1:
            source.note("repeats of the header, skipped")
            return None
        return rows.sentence(names, cells, source.line)

    for sentence in source.parse(chain(top[index + 1 :], filled), parse):
        if sentence.aspects:
            rows.check_chosen(names)
        yield sentence
    source.line = top[index][0]
    rows.check_chosen(names)
