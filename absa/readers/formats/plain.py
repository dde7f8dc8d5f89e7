"""Plain text, one review a line. A file that matches no other format is read as this.

If most lines carry tags or polarities that no format explains, the file is refused, and
`--input-format text` reads it as it stands. In any format, a warning counts the texts among the
first 1,000 that seem to hold annotations, and the unused columns that hold polarities.
"""

from collections.abc import Iterator

from absa.readers.opinions import looks_annotated
from absa.readers.records import Sentence, quoted
from absa.readers.registry import Format
from absa.readers.source import Source


@Format("text", "plain text, one review a line").register
def read(source: Source) -> Iterator[Sentence]:
    if not (source.options.format or source.is_typed):
        annotated = list(filter(looks_annotated, source.first_lines))
        if 2 * len(annotated) > len(source.first_lines):
            raise source.error(
                f"{quoted(annotated[0], 100)} seems to hold annotations, but in no known format; "
                "to read each line as a review all the same, give --input-format text",
                source.head.split("\n").index(annotated[0]) + 1,
            )
    return source.parse(source.lines(), lambda line: Sentence(line, id=str(source.line)))
