"""Sentences as CSV or JSON Lines that the readers take back."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from absa.io.escaping import cell, json_line
from absa.readers.records import Aspect, Sentence

_COLUMNS = ("id", "text", "category", "term", "start", "end", "label", "overlap")


def write_jsonl(sentences: Sequence[Sentence], file: TextIO) -> None:
    """An object for each sentence, with a list of its aspects."""
    for sentence in sentences:
        aspects = [_fields(sentence.text, aspect) for aspect in sentence.aspects]
        record = {"id": sentence.id, "text": sentence.text, "aspects": aspects}
        file.write(json_line(_filled(record | {"overlap": sentence.overlapping})))


def write_csv(sentences: Sequence[Sentence], file: TextIO) -> None:
    """A row for each aspect, or one for a sentence that has none. No column is all empty."""
    used = {name for sentence in sentences for row in _rows(sentence) for name in row}
    names = [name for name in _COLUMNS if name in used]
    csv.writer(file).writerow(names)
    writer = csv.DictWriter(file, names, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(row for sentence in sentences for row in _rows(sentence))


def _rows(sentence: Sentence) -> Iterator[dict[str, Any]]:
    text = sentence.text
    shared = _filled({"id": sentence.id, "text": text, "overlap": sentence.overlapping})
    for fields in [_fields(text, aspect) for aspect in sentence.aspects] or [{}]:
        row = shared | fields
        row |= {name: cell(value) for name, value in row.items() if isinstance(value, str)}
        if "start" in row and row["text"] != text:
            # Escaping moved the term. The x keeps what follows from passing for a formula.
            for name in ("start", "end"):
                row[name] = len(row["text"]) + 1 - len(cell("x" + text[row[name] :]))
        yield row


def _fields(text: str, aspect: Aspect) -> dict[str, Any]:
    start, end = aspect.span or (None, None)
    term = aspect.span and text[start:end]
    values = aspect.category, term, start, end, aspect.label
    return _filled(dict(zip(_COLUMNS[2:7], values, strict=True)))


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}
