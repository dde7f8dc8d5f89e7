"""Walking through JSON of any size, a value at a time.

A streaming library such as ijson gives no line numbers, which are ids and locate errors, and
refuses the NaN that pandas writes. The standard decoder does the parsing here.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from absa.io.files import MAX_RECORD

_BETWEEN = re.compile(r"[\s,\ufeff]*")
_SHORT = 10_000  # characters


class MalformedJson(Exception):
    """The value at the scanner's `line` cannot be read."""


class JsonScanner:
    """A position in JSON text. Commas between values are optional."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self.line, self._pieces = 1, pieces
        self._text, self._at, self._ended = "", 0, False
        self._decode = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False).raw_decode

    def peek(self) -> str:
        """The first character of the next value or closing bracket, or "" at the end."""
        if self._text.startswith("{", self._at):  # the usual case, sooner
            return "{"
        while True:
            self._move(_BETWEEN.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill()

    def value(self) -> Any:
        """Takes the next value."""
        self.peek()
        if not (found := self._next()):
            raise MalformedJson(f"an object is over the limit of {MAX_RECORD:,} characters")
        self._move(found[1])
        return found[0]

    def look(self) -> tuple[Any, bool]:
        """The value at `peek`, or None if it is too long, and whether nothing is seen after it."""
        value, end = self._next() or (None, self._at)
        return value, _BETWEEN.fullmatch(self._text, end) is not None

    def members(self) -> Iterator[str | int]:
        """The keys or indices of the object or array at `peek`. The caller takes each value."""
        closing = {"{": "}", "[": "]"}[self.peek()]
        self._at += 1
        keys = set()
        for index in count():
            if self.peek() == closing:
                self._at += 1
                return
            if closing == "]":
                yield index
                continue
            if not isinstance(key := self.value(), str) or self.peek() != ":":
                raise MalformedJson("malformed or truncated JSON (expecting a key and a colon)")
            if key in keys:
                raise MalformedJson(f"an object has the key {key[:60]!r} twice")
            keys.add(key)
            self._at += 1
            self.peek()
            yield key

    def has_ahead(self, text: str) -> bool:
        """Whether `text` comes in what has been read but not taken."""
        return self._text.find(text, self._at) >= 0

    def skip_to(self, text: str) -> None:
        while not (self.has_ahead(text) or self._ended):
            self._move(max(self._at, len(self._text) - len(text)))
            self._fill()
        self._move(self._text.find(text, self._at) if self.has_ahead(text) else len(self._text))

    def _next(self) -> tuple[Any, int] | None:
        """The next value and its end, or None if it is over the limit."""
        while True:
            near_end = len(self._text) - 10  # a number or an escape here may go on
            try:
                value, end = self._decode(self._text, self._at)
                if self._ended or end < near_end or not isinstance(value, int | float):
                    return value, end
            except json.JSONDecodeError as error:
                if self._ended or not (error.pos > near_end or error.msg.startswith("Unterm")):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise MalformedJson(f"malformed or truncated JSON ({cause})") from None
            except RecursionError:
                raise MalformedJson("the JSON is nested too deeply") from None
            except ValueError as error:
                raise MalformedJson(str(error).partition(";")[0]) from None
            if len(self._text) - self._at > MAX_RECORD:
                return None
            self._fill()

    def _fill(self) -> None:
        """Reads on. A long unfinished value doubles, so that it is parsed only a few times."""
        parts = [self._text[self._at :]]
        held = len(parts[0])
        missing = min(held, MAX_RECORD + 1 - held) if held > _SHORT else 1
        while missing > 0 and not self._ended:
            piece = next(self._pieces, None)
            self._ended = piece is None
            parts.append(piece or "")
            missing -= len(parts[-1])
        self._text, self._at = "".join(parts), 0

    def _move(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        key = next(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
        raise ValueError(f"an object has the key {key[:60]!r} twice")
    return record
