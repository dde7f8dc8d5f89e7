"""Plain text, one review a line. A file that matches no other format is read as this."""

from collections.abc import Iterator

from absa.readers.records import Sentence
from absa.readers.registry import Format
from absa.readers.source import Source


@Format("text", "plain text, one review a line").register
def read(source: Source) -> Iterator[Sentence]:
    return source.parse(source.lines(), lambda line: Sentence(line, id=str(source.line)))
