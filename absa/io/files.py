"""Text from bytes, whatever saved them, and messages that say where in a file they arose."""

import codecs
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

_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")

log = logging.getLogger("absa")


def at_line(path: PathLike, line: int, problem: object) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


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
) -> Iterator[str]:
    """Pieces of text in which every line ends with a plain newline."""
    blocks = filter(None, blocks)
    head = next(blocks, b"")
    encoding = _encoding(head, encoding)
    try:
        "a".encode(encoding)  # also refuses codecs such as "zip", which are not for text
    except (LookupError, ValueError):
        raise InputError(f"{place.name}: unknown encoding {encoding!r}") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    line, held = 1, ""
    for block in chain([head], blocks, [b""]):
        try:
            text = held + decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                before = error.object[: error.start].decode(error.encoding, "replace")
                line += _newlines(held + before).count("\n")
            raise place.error(f"not {encoding.removesuffix('-sig')} text; {advice}", line) from None
        # The next block may finish a line ending, and DOS ends a file with a mark.
        cut = max(len(text.rstrip("\r\x1a")), len(text) - 3) if block else None
        text, held = _newlines(text[:cut] if block else text.removesuffix("\x1a")), text[cut:]
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise place.error(f"NUL bytes, as in binary files and UTF-16; {advice}", line)
        line += text.count("\n")
        yield text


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


def _encoding(head: bytes, given: str | None) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    declared = _DECLARED.match(head)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    if not given and declared and not declared[1].lower().startswith(b"utf"):
        return declared[1].decode()
    return given or "utf-8"


def _newlines(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
