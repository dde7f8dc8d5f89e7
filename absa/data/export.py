"""Sentences as CSV or JSON Lines that the readers take back."""

from collections.abc import Iterator, Sequence
from typing import Any

from absa.io.escaping import cell, csv_header, csv_lines, json_line
from absa.readers.records import Aspect, Sentence

_COLUMNS = ("id", "text", "category", "term", "start", "end", "label", "overlap")


def as_jsonl(sentences: Sequence[Sentence]) -> Iterator[str]:
    """An object for each sentence, with a list of its aspects."""
    for sentence in sentences:
        aspects = [_fields(sentence.text, aspect) for aspect in sentence.aspects]
        record = {"id": sentence.id, "text": sentence.text, "aspects": aspects}
        yield json_line(_filled(record | {"overlap": sentence.overlapping}))


def as_csv(sentences: Sequence[Sentence]) -> Iterator[str]:
    """A row for each aspect, or one for a sentence that has none. No column is all empty."""
    used = {name for sentence in sentences for row in _rows(sentence) for name in row}
    yield csv_header(names := [name for name in _COLUMNS if name in used])
    yield from (csv_lines(map(row.get, names) for row in _rows(each)) for each in sentences)


def _rows(sentence: Sentence) -> Iterator[dict[str, Any]]:
    text = sentence.text
    shared = _filled({"id": sentence.id, "text": text, "overlap": sentence.overlapping})
    for fields in [_fields(text, aspect) for aspect in sentence.aspects] or [{}]:
        row = shared | fields
        if "start" in row and (written := cell(text)) != text:
            # Escaping moved the term. The x keeps what follows from passing for a formula.
            for name in ("start", "end"):
                row[name] = len(written) + 1 - len(cell("x" + text[row[name] :]))
        yield row


def _fields(text: str, aspect: Aspect) -> dict[str, Any]:
    start, end = aspect.span or (None, None)
    term = aspect.span and text[start:end]
    values = aspect.category, term, start, end, aspect.label
    return _filled(dict(zip(_COLUMNS[2:7], values, strict=True)))


def _filled(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}
