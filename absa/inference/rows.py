"""Predictions as lines of JSONL or CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from absa.data.tasks import Task
from absa.io.escaping import cell, json_line
from absa.readers.records import Aspect, Sentence

Row = dict[str, Any]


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
    header = ""

    def lines(self, rows: Iterable[Row]) -> str:
        return "".join(map(json_line, rows))


class Csv:
    """Text is always quoted, so that no separator in a review can start a cell."""

    def __init__(self, labels: Sequence[str], task: Task) -> None:
        self.labels = labels
        self.offsets = ("start", "end") if task.has_spans else ()
        chances = [f"p_{label}" for label in labels]
        names = ["id", "text", "aspect", *self.offsets, "label", *chances, "gold"]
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
        return [id, text, aspect, *span, label, *chances, gold]

    @staticmethod
    def _written(rows: Iterable[list[Any]], *, quote_text: bool) -> str:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL)
        writer.writerows(rows)
        return text.getvalue()
