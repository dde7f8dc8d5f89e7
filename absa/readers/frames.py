"""Data frames of pandas, polars, pyarrow and whatever else narwhals knows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from absa.errors import InputError
from absa.readers.records import Sentence
from absa.readers.registry import Format, Read
from absa.readers.source import Options, Record, Source
from absa.readers.tables import read_records

NAME = "the data frame"


def is_frame(value: object) -> bool:
    """It imports nothing, so a lazy frame passes too, to be refused by name."""
    return hasattr(type(value), "columns") and not isinstance(value, Options)


def format_of(frame: Any) -> tuple[Format, Read]:
    """What `registry.choose` gives for a file."""

    def read(source: Source) -> Iterator[Sentence]:
        source.unit = "row"
        return read_records(_records(_opened(frame)), source, "a data frame")

    return Format("frame", "a data frame", joins="anywhere"), read


def like(frame: Any, columns: Mapping[str, Sequence[Any]]) -> Any:
    """A new frame of the same library."""
    import narwhals

    return narwhals.from_dict(columns, backend=_opened(frame).implementation).to_native()


def _opened(frame: Any) -> Any:
    import narwhals
    from narwhals.exceptions import NarwhalsError

    try:
        return narwhals.from_native(frame, eager_only=True)
    except (TypeError, NarwhalsError) as error:
        raise InputError(f"cannot read this {type(frame).__name__}: {error}") from None


def _records(frame: Any) -> Iterator[Record]:
    names, columns = list(map(str, frame.columns)), map(_cells, frame.iter_columns())
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield Record(number, number, dict(zip(names, cells, strict=True)))


def _cells(column: Any) -> Iterator[Any]:
    """With None for each library's own way to say that a value is missing."""
    for value, missing in zip(column.to_list(), column.is_null().to_list(), strict=True):
        yield None if missing else value.tolist() if hasattr(value, "tolist") else value
