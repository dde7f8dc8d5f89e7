"""Parquet, as Hugging Face's data sets and pandas write it. It needs the `parquet` extra."""

from collections.abc import Iterator
from typing import Any

from absa.errors import InputError
from absa.io.archives import spooled, unpacking
from absa.readers.records import Sentence
from absa.readers.registry import Format
from absa.readers.source import Record, Source
from absa.readers.tables import read_records

_BATCH = 1_000  # rows


@Format("parquet", "Parquet", signatures=(b"PAR1\x15",), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        advice = 'pip install "absa-kernels[parquet]"'
        raise InputError(f"{source.name} is a Parquet file; to read it, {advice}") from None
    source.unit = "row"
    with spooled(source.blocks) as file, unpacking(f"{source.name} is a damaged Parquet file"):
        yield from read_records(_records(ParquetFile(file)), source, "Parquet")


def _records(file: Any) -> Iterator[Record]:
    from pyarrow import types

    number = 0
    for batch in file.iter_batches(_BATCH):
        # Python's times have no nanoseconds, and old writers store text as plain bytes.
        as_text = (types.is_timestamp, types.is_time, types.is_binary)
        columns = [
            _text(column) if any(test(column.type) for test in as_text) else column.to_pylist()
            for column in batch.columns
        ]
        for cells in zip(*columns, strict=True):
            number += 1
            yield Record(number, number, dict(zip(batch.schema.names, cells, strict=True)))


def _text(column: Any) -> list[Any]:
    try:
        return list(column.cast("string").to_pylist())
    except ValueError:  # an image, say
        return [None] * len(column)
