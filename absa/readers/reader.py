"""One entry point for every format."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from absa.errors import InputError
from absa.io.archives import Stream, is_keyboard, name_of, opened
from absa.io.files import PathLike, Place, decode
from absa.readers import columns
from absa.readers.formats import FORMATS, peek, recognise
from absa.readers.lines import read_plain, read_tagged, read_triples
from absa.readers.objects import read_objects
from absa.readers.records import Sentence, Task
from absa.readers.rows import Rows
from absa.readers.semeval import read_semeval
from absa.readers.tables import read_separated
from absa.readers.workbooks import is_workbook, read_workbook

_READERS = {"xml": read_semeval, "triples": read_triples, "tagged": read_tagged, "text": read_plain}
_SPACE = re.compile(r"[^\S ]")
_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1252"


@dataclass
class Reader:
    """A file's sentences, streamed in its order, one for each row. `path` "-" is standard input.

    `columns` maps a role, such as "text", to the name of its column. `task` says whether a column
    named just "aspect" holds categories or terms; without it, it gives both where it can.
    """

    path: PathLike
    _: KW_ONLY
    task: Task | None = None
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str] | None = None
    _place: Place = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._place = Place(str(self))
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"the separator must be one character or tab, not {self.separator!r}")
        for name, values, known in (
            ("task", [self.task], ("category", "term")),
            ("format", [self.format], FORMATS),
            ("a key of columns", self.columns or (), columns.ROLES),
        ):
            for value in values:
                if value is not None and value not in known:
                    raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")

    def __str__(self) -> str:
        return name_of(self.path)

    def __iter__(self) -> Iterator[Sentence]:
        return (sentence for sentence, _, _ in self._rows())

    @property
    def layout(self) -> str:
        """How the file was understood, in words, once reading has begun."""
        return self._place.layout

    @property
    def notes(self) -> dict[str, int]:
        """What the last pass skipped or assumed, and how often. It is also logged."""
        return dict(self._place.notes)

    def grouped(self) -> list[Sentence]:
        """The whole file, with the rows of each sentence joined."""
        groups: dict[object, list[Sentence]] = {}
        run, previous = 0, None
        for sentence, format, name in self._rows():
            text = _comparable(sentence.text)
            if format in _READERS:  # the line formats give a sentence's terms on adjacent lines
                run += text != previous or format in ("xml", "text")
                groups.setdefault(run, []).append(sentence)
            elif text:  # an id may be a whole review's, so the text counts too
                groups.setdefault((name, text), []).append(sentence)
            previous = text
        if not groups:
            problem = "has no row with a text" if "text from" in self.layout else "is empty"
            raise InputError(f"{self} {problem}")
        try:
            return [_joined(rows) for rows in groups.values()]
        except InputError as error:
            raise InputError(f"{self}: {error}") from None

    def _rows(self) -> Iterator[tuple[Sentence, str, str]]:
        """Each row, with the file's format and the row's own id."""
        place = self._place = Place(str(self))
        rows = Rows(place, self.columns or {}, self.task)
        with opened(self.path) as stream:
            format, sentences = self._sentences(stream, rows)
            yield from ((sentence, format, rows.id) for sentence in sentences)
        place.report()

    def _sentences(self, stream: Stream, rows: Rows) -> tuple[str, Iterator[Sentence]]:
        if is_workbook(stream):
            return "xlsx", read_workbook(stream, rows, self.sheet)
        pieces = decode(stream.blocks(), rows.place, self.encoding, _ADVICE)
        format = self.format or ("text" if is_keyboard(self.path) else None)
        head, pieces = peek(pieces, rows.place) if format in (None, "csv") else ("", pieces)
        format = format or recognise(head, str(self), rows.chosen, self.separator)
        if format == "csv":
            return format, read_separated(pieces, head, rows, self.separator)
        if format == "jsonl":
            return format, read_objects(pieces, rows)
        return format, _READERS[format](pieces, rows.place)


def read(path: PathLike, **options: Any) -> list[Sentence]:
    """A whole file, with the rows of each sentence joined. The options are `Reader`'s."""
    return Reader(path, **options).grouped()


def _comparable(text: str) -> str:
    """Equal for texts that differ only in spaces that move no offset."""
    return _SPACE.sub(" ", text.rstrip())


def _joined(rows: list[Sentence]) -> Sentence:
    if len(rows) == 1:
        return rows[0]
    flags = {row.overlapping for row in rows} - {None}
    return replace(
        max(rows, key=lambda row: len(row.text)),  # they may differ in trailing spaces
        id=rows[0].id,
        aspects=[aspect for row in rows for aspect in row.aspects],
        overlapping=any(flags) if flags else None,
    )
