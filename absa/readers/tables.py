"""Finding a table's header and reading the rows under it, for separated text and for sheets."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from absa.errors import InputError
from absa.readers import columns
from absa.readers.records import Sentence
from absa.readers.rows import Rows
from absa.readers.source import Source

Row = tuple[int, list[str]]  # its first line, and its cells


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
    source.layout = f"{kind} with {columns.describe(names, roles)}"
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
