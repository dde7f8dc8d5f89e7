"""Reading a table: rows under a header, or records that name their own cells.

- A title may stand above the header, which must be among the first 50 rows that are not empty.
- A survey from Qualtrics or SurveyMonkey has a header of two or three rows. Name the question
  with `--text-column`.
- A last row of "Total" and figures is skipped, with any "Average" under it. So is every
  "Subtotal", and Excel's "Leeds Total" under the rows of Leeds.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from absa.errors import InputError
from absa.readers import columns
from absa.readers.records import Sentence, quoted
from absa.readers.rows import Names, Rows
from absa.readers.source import Record, Source
from absa.readers.tools import label_studio

Row = tuple[int, list[str]]  # its first line, and its cells

# Under its header, Qualtrics has a row of questions and, except in a workbook, one of import ids.
_SURVEY = {"startdate", "enddate", "responseid", "recordeddate", "ipaddress", "progress"}
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_SUMMARY = (
    r"(?P<part>sub-?)?((grand )?(totals?|sum)|grand (count|average))|(?P<other>average|mean|count)"
)
_UNIT = r"(\b(of |number of )?(reviews?|rows?|records?|responses?))?"
_TOTAL = re.compile(rf"\W*({_SUMMARY})\W*{_UNIT}[\W\d]*{_UNIT}\W*", re.IGNORECASE)
_TITLE = 40  # characters that a total's title, or its figure, stays under
_OF_GROUP = " Total", " Count", " Average"  # after the group's name, in Excel's subtotals
_FIGURE = re.compile(rf"[\W\d]*{_UNIT}|=[A-Z]+\(.*|=\(a formula.*")


def read_records(records: Iterator[Record], source: Source, kind: str) -> Iterator[Sentence]:
    rows = Rows(source)
    names: Names = ()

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

    # A pipe whose format is named is answered row by row, so it cannot be read ahead.
    live = source.name == "standard input" and source.options.format
    top, fault = list[Record](), None
    try:
        top.extend(islice(records, 1 if live else columns.HEADER_ROWS))
    except InputError as error:  # the rows before it are still answered
        fault = error
    objects = [value for _, _, value in top if isinstance(value, dict)]
    records = chain(top, records)
    if any(map(label_studio.is_export, objects)):
        records = label_studio.one_for_each_task(records, source)
    elif objects:
        rows.find_categories([(tuple(value), list(value.values())) for value in objects])
    yield from source.parse(records, parse)
    if fault:
        raise fault
    rows.check_chosen(names)


def read_table(
    numbered: Iterable[Row], source: Source, kind: str, *, ragged: bool
) -> Iterator[Sentence]:
    """In a `ragged` table, a row's width says nothing about whether its cells have slipped."""
    rows = Rows(source)
    filled = (row for row in numbered if "".join(row[1]).strip())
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
    if extra := _further_headers(header, [cells for _, cells in top[index + 1 : index + 3]]):
        source.note("further rows of a survey's header, skipped", extra)
        del top[index + 1 : index + 1 + extra]
    body: Iterable[Row] = chain(top[index + 1 :], filled)
    if label_studio.is_row(names):
        cells = ((n, dict(zip(names, row + [""] * width, strict=False))) for n, row in body)
        yield from read_records((Record(n, n, row) for n, row in cells), source, kind)
        return
    with source.blaming():
        if "text" not in (roles := rows.layout(names).roles):
            plain = "" if ragged else ", or give --input-format text for one review a line"
            raise InputError(f"{columns.missing('text', names, rows.chosen)}{plain}")
    sample = [cells for _, cells in top[index + 1 :] if cells != header] or [[]]
    rows.find_categories([(names, cells + [""] * width) for cells in sample])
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

    for sentence in source.parse(_without_totals(body, roles["text"], source), parse):
        if sentence.aspects:
            rows.check_chosen(names)
        yield sentence
    source.line = top[index][0]
    rows.check_chosen(names)


def _further_headers(header: list[str], rows: list[list[str]]) -> int:
    """How many of the first `rows` under a survey's header are no answers."""
    for count, cells in enumerate(rows, 1):
        if any(map(_IMPORT_ID.match, cells)):
            return count
    second = rows[0] if rows and rows[0] != header else []
    return any(
        cell == "Open-Ended Response"  # SurveyMonkey's
        or (columns.plain(cell) in _SURVEY and columns.plain(name) in (columns.plain(cell), "v1"))
        for name, cell in zip(header, second, strict=False)
    )


def _without_totals(rows: Iterable[Row], text: int, source: Source) -> Iterator[Row]:
    """A total has only figures after its title. Before the table's end it may be a review."""
    held: list[Row] = []
    above: list[str] = []
    for row in rows:
        line, cells = row
        is_long = len(cells) > text and len(cells[text]) >= _TITLE  # the usual case, sooner
        total = None if is_long else _total(cells, above)
        above = cells
        # "Average" is also a verdict, so it is a title only under a total.
        if not total or (total["other"] and not held):
            yield from held
            held.clear()
            yield row
        elif total["part"]:
            source.note("rows of totals, skipped", line=line)
        else:
            held.append(row)
    if held:
        source.note("rows of totals, skipped", len(held), held[0][0])


def _total(cells: list[str], above: list[str]) -> re.Match[str] | None:
    title = next(filled := filter(str.strip, cells))
    if title.endswith(_OF_GROUP) and title.rpartition(" ")[0] in above:
        title = "Subtotal"
    total = _TOTAL.fullmatch(title) if len(title) < _TITLE else None
    return total if total and all(map(_FIGURE.fullmatch, filled)) else None
