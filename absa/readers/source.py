"""An open file as a format's test and reader see it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import PurePath
from typing import TypeVar

from absa.errors import InputError
from absa.io.files import Place, decode, split_lines
from absa.readers.columns import HEADER_ROWS
from absa.readers.records import Sentence, Task

T = TypeVar("T")

_HEAD = 30_000  # characters that a format is recognised by
_FENCE = re.compile(r"^ *(`{3,}|~{3,}) ?\w*[ \t]*$", re.MULTILINE)
_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1252"


@dataclass(kw_only=True)
class Options:
    """What the user says about a file. `Reader` documents each."""

    task: Task | None = None
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] | None = None


class Source(Place):
    """A file that is read once: as `blocks` of bytes, as `pieces` of text, or as `lines`."""

    def __init__(self, name: str, blocks: Iterator[bytes], options: Options) -> None:
        super().__init__(name)
        self.options, self.chosen = options, options.columns or {}
        self.suffix = PurePath(re.sub(r"\.(gz|bz2|xz|zip)$", "", name.lower())).suffix
        self.first_bytes = next(blocks, b"")
        self.blocks = chain([self.first_bytes], blocks)
        self.pieces = decode(self.blocks, self, options.encoding, _ADVICE)
        self.row_id = ""  # the last row's own id, if it had one

    def __getstate__(self) -> dict[str, object]:
        """A `Reader` keeps its last source for the notes, and can still be copied or pickled."""
        return vars(self) | {"blocks": None, "pieces": None}

    @cached_property
    def head(self) -> str:
        """Enough of the text to recognise its format. Looking also takes off a Markdown fence."""
        head = self._peek()
        fence = _FENCE.search(head)
        if fence and '"' not in head[: fence.start()]:  # after a quote, it may be part of a review
            self.pieces = self._without_fence(self.pieces, fence[1])
            return self._peek()
        return head

    @cached_property
    def first_lines(self) -> list[str]:
        """The head's first lines that are not blank, or one empty line."""
        return list(islice(filter(str.strip, self.head.split("\n")), HEADER_ROWS)) or [""]

    def lines(self) -> Iterator[str]:
        """The lines that are not blank, stripped, with `line` following them."""
        for number, line in enumerate(split_lines(self.pieces, self), 1):
            if line := line.strip():
                self.line = number
                yield line

    def parse(self, rows: Iterable[T], parse: Callable[[T], Sentence | None]) -> Iterator[Sentence]:
        """Each row's sentence, if it has one. An error from `parse` is given the file and line."""
        for row in rows:
            try:
                if sentence := parse(row):
                    yield sentence
            except InputError as error:
                raise self.error(error) from None
            except RecursionError:
                raise self.error("the lists are nested too deeply") from None

    def _peek(self) -> str:
        head = ""
        while len(head) <= _HEAD and (piece := next(self.pieces, None)) is not None:
            head += piece
        self.pieces = chain([head], self.pieces)
        if len(head) > _HEAD:  # cut at one place, however a pipe delivered it
            return head[:_HEAD].rpartition("\n")[0].rstrip() or head[:_HEAD]
        return head

    def _without_fence(self, pieces: Iterator[str], mark: str) -> Iterator[str]:
        for number, line in enumerate(split_lines(pieces, self), 1):
            if mark in line and _FENCE.match(line):
                self.note("lines of a Markdown fence, skipped", line=number)
                line = ""  # so that the others keep their numbers
            yield line + "\n"
