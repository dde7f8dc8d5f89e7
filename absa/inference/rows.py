"""Predictions as lines of JSONL or CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from absa.data.tasks import Task
from absa.data.tokens import Token
from absa.inference.prediction import Row
from absa.io.escaping import cell, json_line
from absa.readers.records import Aspect, Sentence

ATTENDED, MENTIONED, TEXT_START = "attended", "mentioned", "text_start"
_MOST_ATTENDED = 3
_LONG, _MARGIN = 5_000, 200  # characters


def own_names(labels: Sequence[str], task: Task) -> list[str]:
    """The keys and columns that every row has, in either format."""
    return [*unanswered(Sentence("")), *_header(labels, task)]


def _header(labels: Sequence[str], task: Task) -> list[str]:
    offsets = ("start", "end") if task.has_spans else ()
    return ["id", "text", "aspect", *offsets, "label", *(f"p_{name}" for name in labels), "gold"]


def attended(text: str, tokens: Sequence[Token], weights: list[float] | None) -> list[str]:
    """The few words with more than an even share of the attention, the strongest first."""
    if not weights:
        return []
    words = [
        text[token.start : token.end]
        for weight, token in sorted(zip(weights, tokens, strict=False), reverse=True)
        if weight >= 1 / len(weights) and any(map(str.isalnum, token.word))
    ]
    return list(dict.fromkeys(words))[:_MOST_ATTENDED]


def excerpted(row: Row) -> Row:
    """A term's row with only its part of a long text, which would otherwise be in every row."""
    if not row["span"] or len(row["text"]) <= _LONG:
        return row | {TEXT_START: 0}
    start, end = row["span"]
    first = max(start - _MARGIN, 0)
    text = row["text"][first : end + _MARGIN]
    return row | {"text": text, "span": (start - first, end - first), TEXT_START: first}


def unanswered(sentence: Sentence, aspect: Aspect | None = None) -> Row:
    """The row of a sentence with no aspect, or of a category that the model lacks."""
    return {
        "id": sentence.id,
        "text": sentence.text,
        "aspect": aspect and aspect.category,
        "span": None,
        "label": None,
        "probabilities": None,
        "gold": aspect and aspect.label,
    }


class Jsonl:
    """`added` names the keys that follow a row's own."""

    header = ""

    def __init__(self, added: Sequence[str] = ()) -> None:
        self.added = added

    def lines(self, rows: Iterable[Row]) -> str:
        rows = list(rows)
        # One list is encoded in half the time. Quotes in text are escaped, so this sequence stands
        # only between its rows, unless a kept cell holds a list of objects.
        lines = json_line(rows)[1:-2].split('}, {"id": ')
        if len(lines) != len(rows) or not rows:
            return "".join(map(json_line, rows))
        return '}\n{"id": '.join(lines) + "\n"


class Csv:
    """Text is always quoted, so that no separator in a review can start a cell."""

    def __init__(self, labels: Sequence[str], task: Task, added: Sequence[str] = ()) -> None:
        self.labels, self.added = labels, added
        self.offsets = ("start", "end") if task.has_spans else ()
        names = [*_header(labels, task), *added]
        self.header = self._written([list(map(cell, names))], quote_text=False)

    def lines(self, rows: Iterable[Row]) -> str:
        return self._written(map(self._cells, rows), quote_text=True)

    def _cells(self, row: Row) -> list[Any]:
        id, text, aspect, label, gold = (
            cell(row[key] or "") for key in ("id", "text", "aspect", "label", "gold")
        )
        span = row["span"] or [""] * len(self.offsets)
        known = row["probabilities"]
        chances = [round(known[name], 7) if known else "" for name in self.labels]
        return [
            id,
            text,
            aspect,
            *span,
            label,
            *chances,
            gold,
            *(_cell(row[n]) for n in self.added),
        ]

    @staticmethod
    def _written(rows: Iterable[list[Any]], *, quote_text: bool) -> str:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL)
        writer.writerows(rows)
        return text.getvalue()


def _cell(value: Any) -> Any:
    if type(value) in (int, float):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    words = value if isinstance(value, list) else [] if value is None else [value]
    return cell(" ".join(map(str, words)))
