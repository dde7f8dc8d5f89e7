"""Excel's .xlsx and .xls, and OpenDocument's .ods.

A workbook is held in memory. A cell that is merged downwards serves each of its rows, except in an
.ods.

A formula gives the value that was stored with it. A workbook that a script wrote may have none, or
a 0 in its place, and such a cell is a bad row if its column is used. Saving the workbook in a
spreadsheet program stores the values. In an .xls such a cell cannot be told from an empty one.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import reduce
from io import BytesIO
from itertools import islice
from typing import Any
from zipfile import ZipFile

from absa.errors import InputError
from absa.io.archives import check_ratio, unpacking
from absa.readers import columns
from absa.readers.records import Sentence, quoted
from absa.readers.registry import Format
from absa.readers.source import Source
from absa.readers.tables import Row, read_table
from absa.readers.values import UNCALCULATED

_ZIP, _XLS = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_MAX_SHEETS = 1_000
_SPARSE = 10_000_000  # cells of a sheet that may be empty whatever it holds
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^<>/]{0,200}>')
# The calamine for Python 3.10 aborts at a column past XFD, and restores only `_x00HH_` escapes.
_WILD_COLUMN = re.compile(rb' r="[A-Z]{4,}\d')
_ESCAPES = re.compile(rb"(?<!_x005F)(?:_x(?!00)[0-9A-Fa-f]{4}_)+")
_STRINGS = re.compile(rb"<(\w+:)?sst\b")
# calamine reads a formula without a stored value as an empty cell, so these are marked first.
_XLSX_FORMULA = re.compile(
    rb"""<(?P<prefix>(?:\w+:)?)c(?P<attributes>\s[^<>]*)?>\s*
    <(?P=prefix)f\b(?:[^<>]*/>|[^<]*</(?P=prefix)f>)\s*
    (?:<(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<value>0?)</(?P=prefix)v>)?\s*</(?P=prefix)c>""",
    re.VERBOSE,
)
_ODS_FORMULA = re.compile(rb"<table:table-cell(?=[^<>]*table:formula=)(?![^<>]*value-type=)")
_ODS_MARK = b' office:value-type="string" office:string-value="%s"' % UNCALCULATED.encode()


@Format("workbook", "a workbook", signatures=(_ZIP, _XLS), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    from python_calamine import load_workbook

    content = b"".join(source.blocks)
    with unpacking(f"{source.name} is damaged, password-protected or not a workbook"):
        book = load_workbook(
            _repacked(content, source) if content[:4] == _ZIP else BytesIO(content)
        )
        title = _choose_sheet(book, source)
        source.name, source.unit = f"{source.name}, sheet {quoted(title)}", "row"
        yield from read_table(_rows(book, title), source, f"sheet {quoted(title)}", ragged=True)


def _repacked(content: bytes, source: Source) -> BytesIO:
    """The workbook, checked against our limits and with its parts as calamine needs them."""
    with ZipFile(BytesIO(content)) as old, ZipFile(packed := BytesIO(), "w") as new:
        check_ratio(source.name, sum(entry.file_size for entry in old.infolist()), len(content))
        parts = {name: old.read(name) for name in old.namelist()}
        # A script that cannot calculate stores 0, and asks for a calculation on opening.
        placeholders = any(b'fullCalcOnLoad="1"' in part for part in parts.values())
        for name, part in parts.items():
            if name.endswith(".xml") and b"<!ENTITY" in part:
                raise InputError(f"{source.name}: XML entities are not expanded")
            if _STRINGS.search(part, 0, 500):  # calamine finds the strings by this name alone
                name = posixpath.join(posixpath.dirname(name), "sharedStrings.xml")
            _check_extent(part, source)
            if name.startswith("xl/") and name.endswith(".xml"):
                part = _ESCAPES.sub(_unescaped, part)
            if b"f>" in part or b"<f " in part:
                part = _XLSX_FORMULA.sub(lambda cell: _marked(cell, placeholders), part)
            new.writestr(name, _ODS_FORMULA.sub(lambda cell: cell[0] + _ODS_MARK, part))
    packed.seek(0)
    return packed


def _check_extent(sheet: bytes, source: Source) -> None:
    """calamine holds the whole rectangle, so one stray cell far away would cost gigabytes."""
    if _WILD_COLUMN.search(sheet):
        raise InputError(f"{source.name} is damaged: a cell's column number is too large")
    count, letters, last_row = 0, {b"A"}, 0
    for cell in _FILLED_CELL.finditer(sheet):
        count, last_row = count + 1, max(last_row, int(cell[2]))
        letters.add(cell[1])
    last_column = max(letters, key=lambda name: (len(name), name))
    width = reduce(lambda number, letter: 26 * number + letter - 64, last_column, 0)
    if width * last_row > max(_SPARSE, 100 * count):
        raise InputError(
            f"{source.name} has a nearly empty sheet that reaches column {last_column.decode()} "
            f"and row {last_row:,}, over the limit of {_SPARSE:,} cells; delete the stray cells"
        )


def _unescaped(escapes: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(escapes[0].decode().replace("_x", "").replace("_", ""))
    return units.decode("utf-16-be", "replace").encode()


def _marked(cell: re.Match[bytes], placeholders: bool) -> bytes:
    """An .xlsx cell with a formula, as the text `UNCALCULATED` if it has no true value."""
    attributes, prefix = cell["attributes"] or b"", cell["prefix"]
    is_empty_text = b't="str"' in attributes and cell[0].count(b"<%sv" % prefix)
    if not placeholders and (cell["value"] or is_empty_text):
        return cell[0]
    place = re.search(rb"""\sr=["']\w+["']""", attributes)
    start = b'<%sc%s t="str">' % (prefix, place[0] if place else b"")
    return start + b"<%sv>%s</%sv></%sc>" % (prefix, UNCALCULATED.encode(), prefix, prefix)


def _choose_sheet(book: Any, source: Source) -> str:
    """The named sheet, or else the one visible sheet that has a text column."""
    from python_calamine import SheetVisibleEnum

    name, titles = source.name, book.sheet_names
    if len(titles) > _MAX_SHEETS:
        raise InputError(f"{name} is over the limit of {_MAX_SHEETS:,} sheets")
    if wanted := source.options.sheet:
        for title in titles:
            if title.casefold() == wanted.strip().casefold():
                return title
        raise InputError(f"{name} has no sheet {wanted!r}; it has {columns.shown(titles)}")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise InputError(f"{name} has no visible sheet; choose one with --sheet")

    def has_text(title: str) -> bool:
        top = islice(_rows(book, title), columns.HEADER_ROWS)
        return any("text" in columns.recognised(cells, source.chosen) for _, cells in top)

    found = list(filter(has_text, visible)) if len(visible) > 1 else []
    if len(found) > 1:
        both = columns.shown(found)
        raise InputError(f"{name} has a text column in the sheets {both}; choose one with --sheet")
    return (found or visible)[0]


def _rows(book: Any, title: str) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(title)
    merged = {first: last for first, last in sheet.merged_cell_ranges or () if first[1] == last[1]}
    above: dict[int, tuple[int, object]] = {}  # by column, a merged cell's last row and its value
    for number, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        if cells.count("") < len(cells):
            for column, cell in enumerate(cells if merged else ()):
                if last := merged.get((number - 1, column + sheet.start[1])):
                    above[column] = last[0] + 1, cell
                elif column in above and number <= above[column][0]:
                    cells[column] = above[column][1]
            yield number, list(map(_text, cells))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = str(cell).replace("\r\n", "\n").replace("\r", "\n")
    return text.lower() if isinstance(cell, bool) else text
