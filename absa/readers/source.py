"""An open file as a format's test and reader see it."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.files import Place, decode, log, split_lines
from absa.readers.columns import HEADER_ROWS
from absa.readers.records import Sentence, Task

T = TypeVar("T")

_HEAD = 30_000  # characters that a format is recognised by
_FENCE = re.compile(r"^ *(`{3,}|~{3,}) ?\w*[ \t]*$", re.MULTILINE)
_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1252"
_SKIPPING = "to go on without such rows, give --skip-bad-rows (or Reader's skip_bad_rows=True)"
_LISTED = 200  # lines of bad rows in a message


@dataclass(kw_only=True)
class Options:
    """What the user says about a file. `Reader` documents each."""

    task: Task | None = None
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] | None = None
    category_columns: Sequence[str] | None = None
    skip_bad_rows: bool = False


class Record(NamedTuple):
    """An object of JSON or Parquet. `id` serves if it has none of its own."""

    line: int
    id: object
    value: Any


class Origin(NamedTuple):
    """What the row of a table, or a JSON object, tells beyond its sentence."""

    names: tuple[str, ...] = ()
    cells: Sequence[object] = ()
    id: str = ""  # its own
    whole: bool = False  # it lists the sentence's aspects, where another row would hold one
    category_column: str | None = None
    unannotated: bool = False  # it waits in an annotation tool, so its opinions are unknown
    lacks_text: bool = False  # it has an opinion, and no text for it


class Source(Place):
    """A file that is read once: as `blocks` of bytes, as `pieces` of text, or as `lines`."""

    def __init__(self, name: str, blocks: Iterator[bytes], options: Options) -> None:
        super().__init__(name)
        self.options, self.chosen = options, options.columns or {}
        self.suffix = PurePath(re.sub(r"\.(gz|bz2|xz|zip)$", "", name.lower())).suffix
        self.first_bytes = next(blocks, b"")
        self.blocks = chain([self.first_bytes], blocks)
        self.pieces = decode(self.blocks, self, options.encoding, _ADVICE)
        self.row = Origin()  # of the last sentence
        self.bad_rows: list[int] = []
        self._first_problem = ""

    def __getstate__(self) -> dict[str, object]:
        """A `Reader` keeps its last source for the notes, and can still be copied or pickled."""
        return vars(self) | {"blocks": None, "pieces": None}

    @property
    def is_typed(self) -> bool:
        """Whether it comes from a keyboard, where looking ahead would keep someone waiting."""
        return self.name == "standard input" and sys.stdin.isatty()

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
        """Each row's sentence, if it has one. A row for which `parse` raises is a bad row."""
        any_good = False
        for row in rows:
            try:
                if sentence := parse(row):
                    any_good = True
                    yield sentence
            except InputError as error:
                self.bad_row(error)
            except RecursionError:
                self.bad_row("the lists are nested too deeply")
        if self.bad_rows and not any_good:
            raise self.error(f"{self._first_problem}; no other row is good", self.bad_rows[0])

    def bad_row(self, problem: object, line: int | None = None) -> None:
        """Refuse the file, or if the user has asked for that, count the row and go on."""
        if not self.options.skip_bad_rows:
            raise self.error(f"{problem}; {_SKIPPING}", line) from None
        self.note("bad rows, skipped", line=line)
        self.bad_rows.append(line or self.line)
        self._first_problem = self._first_problem or str(problem)

    def report(self) -> None:
        super().report()
        if self.bad_rows:
            listed = ", ".join(map(str, sorted(self.bad_rows)[:_LISTED]))
            more = " and more, which `absa stats --json` lists" * (len(self.bad_rows) > _LISTED)
            first = f"{self.unit} {self.bad_rows[0]}: {self._first_problem}"
            log.warning(visible(f"{self.name}: skipped {self.unit}s {listed}{more}; {first}"))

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
