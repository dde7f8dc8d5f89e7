"""Keeping other people's text from acting on whatever shows it."""

import json
import re
from typing import Any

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


def json_line(value: Any) -> str:
    """JSON that is readable in any script and safe on a terminal."""
    text = _encode(value)
    if not text.isascii() or "\x7f" in text:
        text = _IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text + "\n"


def _spelled(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
