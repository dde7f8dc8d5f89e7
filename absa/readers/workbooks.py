"""Excel's .xlsx, streamed.

The spreadsheet libraries load a workbook's whole table of strings, which is nearly all of a file
of reviews. Here it waits on disk, and every part goes through the XML reader and its limits.
"""

import posixpath
import re
import struct
import tempfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import IO

from absa.errors import InputError
from absa.io.archives import Stream
from absa.io.files import Place, decode
from absa.readers import columns
from absa.readers.markup import Element, elements
from absa.readers.records import Sentence, quoted
from absa.readers.rows import Rows
from absa.readers.tables import Row, read_table

_BOOK = "xl/workbook.xml"
_MAX_SHEETS = 1_000
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")  # how Excel writes control characters
_EXTENT = struct.Struct("<QQ")


def is_workbook(stream: Stream) -> bool:
    return stream.archive is not None and _BOOK in stream.archive.namelist()


def read_workbook(stream: Stream, rows: Rows, sheet: str | None) -> Iterator[Sentence]:
    place = rows.place
    with tempfile.TemporaryFile() as data, tempfile.TemporaryFile() as index:
        book = _Workbook(stream, place.name, data, index)
        sheet = book.named(sheet) if sheet else book.with_reviews(rows.chosen)
        place.name, place.unit = f"{place.name}, sheet {quoted(sheet)}", "row"
        yield from read_table(book.rows(sheet), rows, f"sheet {quoted(sheet)}", ragged=True)


class _Workbook:
    def __init__(self, stream: Stream, name: str, data: IO[bytes], index: IO[bytes]) -> None:
        self._stream, self._name, self._data, self._index = stream, name, data, index
        self._string = lru_cache(32)(self._load_string)
        self._sheets: dict[str, str] = {}
        self._hidden: set[str] = set()
        parts: dict[str | None, str] = {}
        strings = None
        for link in islice(
            self._part("xl/_rels/workbook.xml.rels", "relationship"), 2 * _MAX_SHEETS
        ):
            part = posixpath.normpath(posixpath.join("/xl", link.get("target") or ""))[1:]
            parts[link.get("id")] = part
            strings = part if (link.get("type") or "").endswith("/sharedStrings") else strings
        for count, sheet in enumerate(self._part(_BOOK, "sheet")):
            if count == _MAX_SHEETS:
                raise InputError(f"{name} is over the limit of {_MAX_SHEETS:,} sheets")
            self._sheets[title := sheet.get("name") or ""] = parts.get(sheet.get("id"), "?")
            if sheet.get("state") not in (None, "visible"):
                self._hidden.add(title)
        if strings:
            self._store_strings(self._part(strings, "si"))

    def named(self, wanted: str) -> str:
        for title in self._sheets:
            if title.casefold() == wanted.strip().casefold():
                return title
        raise InputError(f"{self._name} has no sheet {wanted!r}; it has {_listed(self._sheets)}")

    def with_reviews(self, chosen: columns.Chosen) -> str:
        """The one visible sheet that has a text column."""
        visible = [title for title in self._sheets if title not in self._hidden]
        if not visible:
            raise InputError(f"{self._name} has no visible sheet; choose one with --sheet")
        found = []
        for title in visible if len(visible) > 1 else ():
            top = islice(self.rows(title), columns.HEADER_ROWS)
            if any("text" in columns.recognised(cells, chosen) for _, cells in top):
                found.append(title)
        if len(found) > 1:
            raise InputError(
                f"{self._name} has a text column in the sheets {_listed(found)}; "
                "choose one with --sheet"
            )
        return next(iter(found), visible[0])

    def rows(self, title: str) -> Iterator[Row]:
        number = 0
        for row in self._part(self._sheets[title], "row"):
            cells: list[str] = []
            try:
                number = int(row.get("r") or number + 1)
                position = -1
                for cell in row.find("c"):
                    letters = cell.attributes.get("r", "").rstrip("0123456789")
                    position = _position(letters) if letters else position + 1
                    if value := self._value(cell):
                        cells += [""] * (position + 1 - len(cells))
                        cells[position] = value
            except (ValueError, OSError, OverflowError, struct.error):
                raise InputError(f"{self._name} is damaged at row {number}") from None
            if cells:
                yield number, cells

    def _value(self, cell: Element) -> str:
        kind = cell.attributes.get("t")
        if kind == "inlineStr":
            return _text(cell)
        stored = next(cell.find("v"), None)
        value = "" if stored is None else stored.text
        if not value and kind != "str" and (formula := next(cell.find("f"), None)):
            return "=" + formula.text  # never calculated: a script took a review for a formula
        if kind == "s" and value:
            return self._string(int(value))
        return {"0": "false", "1": "true"}.get(value, value) if kind == "b" else value

    def _part(self, part: str, name: str) -> Iterator[Element]:
        place = Place(f"{self._name}, part {quoted(part)}")
        assert self._stream.archive is not None
        if part not in self._stream.archive.namelist():
            raise InputError(f"{self._name} is damaged: it has no part {quoted(part)}")
        return elements(decode(self._stream.blocks(part), place), place, name)

    def _store_strings(self, strings: Iterable[Element]) -> None:
        end = 0
        for string in strings:
            size = self._data.write(_text(string).encode(errors="replace"))
            self._index.write(_EXTENT.pack(end, size))
            end += size

    def _load_string(self, number: int) -> str:
        self._index.seek(number * _EXTENT.size)
        start, size = _EXTENT.unpack(self._index.read(_EXTENT.size))
        self._data.seek(start)
        return self._data.read(size).decode()


def _text(string: Element) -> str:
    """Its runs of text, without the phonetic guides (rPh) of Japanese."""
    text = "".join([part.text for part in string.find("t", "rph") if part.name == "t"])
    if "_x" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text).replace("\r\n", "\n")
    return text


@lru_cache(1024)
def _position(letters: str) -> int:
    """Column A is 0."""
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError(letters)
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters))) - 1


def _listed(titles: Iterable[str]) -> str:
    return ", ".join(map(quoted, islice(titles, 12)))
