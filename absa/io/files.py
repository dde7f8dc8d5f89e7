"""Text from bytes, whatever saved them, and messages that say where in a file they arose."""

import codecs
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from absa.errors import InputError
from absa.io.escaping import visible

PathLike = str | os.PathLike[str]

MAX_RECORD = 2_000_000  # characters in a line, a row, a JSON object or an XML sentence

UNDECODED = re.compile("[\0\udc80-\udcff]")  # surrogateescape gives these for bad bytes
# A declaration that reads as ASCII is not in UTF-16, whatever it says.
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")

log = logging.getLogger("absa")


class Place:
    """Where a reader is in a file, and what it has skipped or assumed on the way."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unit = "line"
        self.line = 1
        self.layout = ""  # how the file was understood, in words
        self.notes: Counter[str] = Counter()
        self._firsts: dict[str, int] = {}

    def error(self, problem: object, line: int | None = None) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line or self.line}: {problem}")

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Adds this place to a message that has none."""
        try:
            yield
        except InputError as error:
            raise self.error(error) from None

    def note(self, what: str, count: int = 1, line: int | None = None) -> None:
        self.notes[what] += count
        self._firsts.setdefault(what, line or self.line)

    def report(self) -> None:
        for what, count in self.notes.items():
            where = f"{self.name}, from {self.unit} {self._firsts[what]}"
            log.warning(visible(f"{where}: {what}: {count}"))


@contextmanager
def accessing(path: PathLike, action: str = "read") -> Iterator[None]:
    """Turn the system's complaints about `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {action} {path}: {error.strerror or error}") from None


def read_text(path: PathLike) -> str:
    with accessing(path):
        return "".join(decode([Path(path).read_bytes()], Place(str(path))))


def decode(
    blocks: Iterable[bytes],
    place: Place,
    encoding: str | None = None,
    advice: str = "save it as UTF-8",
    *,
    strict: bool = True,
) -> Iterator[str]:
    """Pieces of text in which every line ends with a plain newline.

    Unless it is `strict`, bytes that are no text stay in it, for the caller to find by `UNDECODED`.
    """
    blocks = iter(blocks)
    head = next(blocks, b"")
    encoding = _encoding(head, encoding, place)
    undecodable = f"not {encoding.removesuffix('-sig')} text; {advice}"
    pieces = codecs.iterdecode(chain([head], blocks), encoding, "surrogateescape")
    line, held = 1, ""
    try:
        for piece in chain(pieces, [""]):
            # io's universal newlines would make two of the \r\r\n that csv writes on Windows.
            # The next piece may finish a line ending, and DOS ends a file with \x1a.
            text = held + piece if piece else held.removesuffix("\x1a")
            cut = max(len(text.rstrip("\r\x1a")), len(text) - 3) if piece else len(text)
            text, held = text[:cut], text[cut:]
            text = re.sub("\r\r?\n|\r", "\n", text) if "\r" in text else text
            suspect = "\0" in text or (strict and not text.isascii())
            if suspect and (bad := UNDECODED.search(text)):
                binary = f"NUL bytes, as in binary files and UTF-16; {advice}"
                line += text.count("\n", 0, bad.start())
                raise place.error(binary if bad[0] == "\0" else undecodable, line)
            line += text.count("\n")
            yield text
    except UnicodeError:
        raise place.error(undecodable, line) from None


def split_lines(pieces: Iterable[str], place: Place) -> Iterator[str]:
    """Lines without their endings."""
    count, rest = 0, ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        if len(lines[0] if lines else rest) > MAX_RECORD:  # the others fit in one piece
            raise place.error(f"the line is over the limit of {MAX_RECORD:,} characters", count + 1)
        count += len(lines)
        yield from lines
    if rest:
        yield rest


def _encoding(head: bytes, given: str | None, place: Place) -> str:
    """That of a byte-order mark, else the given one, else an XML declaration's, else UTF-8."""
    if (marked := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked
    declared = _DECLARED.match(head)
    encoding = given or (declared[1].decode() if declared else "utf-8")
    try:
        "a".encode(encoding)  # this also refuses codecs such as "zip", which are not for text
    except (LookupError, ValueError):
        raise InputError(f"{place.name}: unknown encoding {encoding!r}") from None
    return encoding
