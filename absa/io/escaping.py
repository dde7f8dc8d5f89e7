"""Keeping other people's text from acting on whatever shows it."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

BOM = "\ufeff"  # without it, Excel would not take a CSV file for UTF-8

# C1 controls, line separators, overrides of writing direction, and surrogates, which have no UTF-8.
_UNSEEN = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_JSON = re.compile(f"[{_UNSEEN}]")
_IN_LINE = re.compile(rf"[\0-\x1f{_UNSEEN}]")
_IN_CELL = re.compile(rf"\r(?!\n)|[\0-\x08\x0b\x0c\x0e-\x1f{_UNSEEN}]")
_SPACES = str.maketrans("\t\n\r", "   ")
_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]|[\t\r]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def visible(text: object) -> str:
    """One line that is safe on a terminal: control characters are spelled out, as in Python."""
    return _IN_LINE.sub(_spelled, str(text).translate(_SPACES))


def cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula. It keeps its line breaks and tabs."""
    text = _IN_CELL.sub(_spelled, text)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def uncell(text: str) -> str:
    """Without the apostrophe that `cell` puts before a formula."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text, 1) else text


def csv_header(names: Iterable[str]) -> str:
    return csv_lines([names], csv.QUOTE_MINIMAL)


def csv_lines(rows: Iterable[Iterable[Any]], quoting: Any = csv.QUOTE_NONNUMERIC) -> str:
    """Text is always quoted, so that no separator in it can start a cell."""
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows(map(_as_cell, row) for row in rows)
    return text.getvalue()


def json_line(value: Any) -> str:
    """JSON that is readable in any script and safe on a terminal."""
    return _safe_line(_encode(value))


def plain_json_lines(values: Iterable[Any]) -> Iterator[str]:
    """The same three times as fast, for values of only JSON's types, with no NaN or infinity."""
    from msgspec.json import encode, format

    for value in values:
        try:
            yield _safe_line(format(encode(value), indent=0).decode())
        except UnicodeEncodeError:  # a surrogate
            yield json_line(value)


def fill(package: str, **values: Any) -> str:
    """The `page.html` of a package, with these values."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(values)


def _safe_line(text: str) -> str:
    if not text.isascii() or "\x7f" in text:
        text = _IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text + "\n"


def _as_cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return cell(" ".join(map(str, value)) if isinstance(value, list) else str(value))


def _spelled(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
