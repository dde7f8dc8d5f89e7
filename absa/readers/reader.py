"""One entry point for every format."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

from absa.errors import InputError
from absa.io.archives import name_of, read_blocks
from absa.io.escaping import visible
from absa.io.files import PathLike, log
from absa.readers import columns, frames, joining, registry
from absa.readers.joining import Row
from absa.readers.opinions import CHECKED_ROWS, looks_annotated
from absa.readers.records import Sentence
from absa.readers.source import Options, Source
from absa.readers.tools import sheets


@dataclass
class Reader(Options):
    """A file's sentences, streamed in its order, one for each row.

    Args:
        path: A file in any format of docs/data.md, ARCHIVE.zip/FILE, "-" for standard input, or a
            data frame of pandas, polars or pyarrow.
        task: Whether a column named just "aspect" holds a "category" or a "term". By default it
            gives a category, and a term too where its words are in the text.
        format: The format's name, if it is not to be recognised.
        encoding: The text's encoding, if it is not UTF-8 and the file does not declare it.
        separator: The character between a table's cells, if it is an unusual one.
        sheet: The sheet of a workbook, or the key that JSON records are under.
        columns: The column for each role that is not recognised, as in `{"text": "Body"}`.
        category_columns: The columns of a table that each hold one category's labels, if they are
            not recognised. An empty list says that there are none.
        skip_bad_rows: Whether to go on after a row that cannot be read. Such rows are counted in
            `notes`, and their lines are in `bad_rows`.

    Raises:
        InputError: An option is invalid or, while iterating, the file cannot be read. The
            message names the file, the line and the cause.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "reviews.csv")
        ...     _ = path.write_text("Nr;Meinung\\n1;Kalte Suppe\\n")
        ...     reader = Reader(path, columns={"text": "Meinung"})
        ...     [sentence.text for sentence in reader]
        ['Kalte Suppe']
        >>> reader.layout
        "a table separated by ';' with text from 'Meinung'; unused: 'Nr'"
    """

    path: PathLike
    _source: Source = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._source = Source(str(self), iter(()), self)
        if self.separator in ("tab", r"\t"):
            self.separator = "\t"
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"the separator must be one character or tab, not {self.separator!r}")
        if isinstance(self.category_columns, str):
            raise InputError(f"category_columns must be a list, not {self.category_columns!r}")
        for name, values, known in (
            ("task", [self.task], ("category", "term")),
            ("format", [self.format], registry.FORMATS),
            ("a key of columns", self.columns or (), columns.ROLES),
        ):
            for value in values:
                if value is not None and value not in known:
                    raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")

    def __str__(self) -> str:
        return frames.NAME if frames.is_frame(self.path) else name_of(self.path)

    def __iter__(self) -> Iterator[Sentence]:
        with self._opened() as (sentences, _):
            yield from sentences

    @property
    def layout(self) -> str:
        """How the file was understood, in words, once reading has begun."""
        return self._source.layout

    @property
    def notes(self) -> dict[str, int]:
        """What the last pass skipped or assumed, and how often. It is also logged."""
        return dict(self._source.notes)

    @property
    def bad_rows(self) -> list[int]:
        """The lines of the rows that the last pass skipped under `skip_bad_rows`."""
        return sorted(self._source.bad_rows)

    def grouped(self) -> list[Sentence]:
        """The whole file, with the rows of each sentence joined, as `read` gives it."""
        with self._opened() as (_, given):
            rows = list(joining.checked(sheets.corrected(given, str(self)), self._source))
        if 0 < (waiting := sum(row.origin.unannotated for row in rows)) < len(rows):
            rows = [row for row in rows if not row.origin.unannotated]
            self._source.notes["tasks without an annotation, left out"] = waiting
            log.warning(visible(f"{self}: tasks without an annotation, left out: {waiting}"))
        try:
            sentences = joining.sentences(rows)
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        if not sentences:
            problem = "has no row with a text" if "text from" in self.layout else "is empty"
            raise InputError(f"{self} {problem}")
        return sentences

    def _with_cells(
        self, wanted: Sequence[str], bar: str | None = None, *, optional: Sequence[str] = ()
    ) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Each row with its cells in the `wanted` columns. `bar` titles a progress bar."""
        places = lru_cache(64)(partial(columns.places, [*wanted, *optional]))
        unmet, count = list(wanted), 0
        with self._opened(bar) as (_, rows):
            for count, row in enumerate(rows, 1):
                names, cells = row.origin.names, row.origin.cells
                found = places(names)
                unmet = [name for name in unmet if found[name] is None]
                # A table's rows all have the same columns, but a JSON object may lack a key.
                if unmet and (count == CHECKED_ROWS or not self.layout.startswith("JSON")):
                    break
                yield row, {name: None if i is None else cells[i] for name, i in found.items()}
            if unmet and count:
                raise InputError(f"{self} has no column {unmet[0]!r} among {columns.shown(names)}")

    @contextmanager
    def _opened(self, bar: str | None = None) -> Iterator[tuple[Iterator[Sentence], Iterator[Row]]]:
        """One pass over the file, to be taken either as sentences or as rows."""
        frame = frames.is_frame(self.path)
        blocks = (b"" for _ in ()) if frame else read_blocks(self.path, bar=bar)
        with closing(blocks):
            source = self._source = Source(str(self), blocks, self)
            format, read = frames.format_of(self.path) if frame else registry.choose(source)
            source.layout, rest = format.title, read(source)
            first = islice(rest, 0 if self.format == "text" else CHECKED_ROWS)
            sentences = chain((_noted(sentence, source) for sentence in first), rest)
            yield sentences, (Row(sentence, format.joins, source.row) for sentence in sentences)
        source.report()


def _noted(sentence: Sentence, source: Source) -> Sentence:
    if not sentence.aspects and looks_annotated(sentence.text):
        source.note(f"texts among the first {CHECKED_ROWS:,} that seem to hold annotations")
    return sentence


def read(path: PathLike, **options: Any) -> list[Sentence]:
    """Reads a whole file, and joins the rows of each sentence.

    Args:
        path: A file in any format of docs/data.md, ARCHIVE.zip/FILE, "-" for standard input, or a
            data frame.
        **options: Those of `Reader`.

    Returns:
        The sentences, in the order in which they first appear.

    Raises:
        InputError: The file is empty or cannot be read. The message names the line and the cause.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "reviews.csv")
        ...     _ = path.write_text("text,category,label\\nOk,food,pos\\nOk,price,neg\\n")
        ...     (sentence,) = read(path)
        >>> [(aspect.category, aspect.label) for aspect in sentence.aspects]
        [('food', 'positive'), ('price', 'negative')]
    """
    return Reader(path, **options).grouped()
