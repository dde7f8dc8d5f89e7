"""JSON objects: one a line, spread over lines, or in an array."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from absa.errors import InputError
from absa.io.files import MAX_RECORD, Place
from absa.readers import columns
from absa.readers.records import Sentence, quoted
from absa.readers.registry import Format, Match
from absa.readers.rows import Rows
from absa.readers.source import Source

_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_BETWEEN = re.compile(r"[\s,\ufeff]*")


def _test(source: Source) -> Match:
    if _START.match(source.head):
        return Match.CERTAIN
    return Match.TRACE if any(map(_LINE.match, source.first_lines)) else Match.NONE


@Format("jsonl", "JSON", _test, (".json", ".jsonl"), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    rows = Rows(source)
    names: tuple[str, ...] = ()

    def parse(numbered: tuple[int, Any]) -> Sentence:
        nonlocal names
        number, value = numbered
        if not isinstance(value, dict | str):
            raise InputError(f"expected a JSON object, found {quoted(value)}")
        record = value if isinstance(value, dict) else {source.chosen.get("text", "text"): value}
        keys = tuple(record)
        if len(keys) > len(names):  # the fullest object stands for the file
            names = keys
            source.layout = f"JSON with {columns.describe(names, rows.roles(names))}"
        return rows.sentence(keys, list(record.values()), number)

    yield from source.parse(_values(source.pieces, source), parse)
    rows.check_chosen(names)


def _values(pieces: Iterator[str], place: Place) -> Iterator[tuple[int, Any]]:
    """Each top-level value or array item, with its line, or in an array its position.

    A streaming library gives no line numbers, which are the ids, and refuses pandas' NaN.
    """
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False).raw_decode
    text, at, line, count = "", 0, 1, 0
    in_array = ended = False
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        at, place.line = start, line
        if text.startswith("]" if in_array else "[", at):
            if count and not in_array:
                raise place.error("expected a JSON object, found a list")
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = decode(text, at)
        except json.JSONDecodeError as error:  # or the value goes on in the next piece
            if ended and at == len(text) and not in_array:
                return
            too_long = len(text) - at > MAX_RECORD
            if too_long and (error.pos > len(text) - 10 or error.msg.startswith("Unterminated")):
                raise place.error(
                    f"an object is over the limit of {MAX_RECORD:,} characters"
                ) from None
            if ended or too_long:
                cause = error.msg.removesuffix(" at").removesuffix(" starting")
                raise place.error(f"malformed or truncated JSON ({cause})") from None
            piece = next(pieces, None)
            text, at, ended = text[at:] + (piece or ""), 0, piece is None
            continue
        except RecursionError:
            raise place.error("the JSON is nested too deeply") from None
        except ValueError as error:
            raise place.error(str(error).partition(";")[0]) from None
        count += 1
        yield count if in_array else line, value
        line += text.count("\n", at, end)
        at = end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key = next(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        raise ValueError(f"an object has the key {quoted(key)} twice")
    return record
