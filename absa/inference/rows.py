"""Predictions as lines of JSONL or CSV."""

from collections.abc import Sequence
from typing import NamedTuple

from absa.data.lexicon import is_telling
from absa.data.tasks import Task
from absa.data.tokens import Token
from absa.inference.prediction import Row
from absa.io.escaping import csv_lines, json_line, plain_json_lines
from absa.readers.records import Aspect, Sentence

ATTENDED, MENTIONED, TEXT_START = "attended", "mentioned", "text_start"
PROBABILITY = "probability"
_MOST_ATTENDED = 3
_LONG, _MARGIN = 5_000, 200  # characters
_PLAIN = {str, int, type(None)}


def table_columns(labels: Sequence[str], task: Task, added: Sequence[str] = ()) -> list[str]:
    """A row's own, then those `added`. Only `PROBABILITY` is put forward, beside its label."""
    first = "id", "text", "aspect", *task.offsets, "label", *[PROBABILITY] * (PROBABILITY in added)
    return list(dict.fromkeys([*first, *(f"p_{name}" for name in labels), "gold", *added]))


def attended(text: str, tokens: Sequence[Token], weights: list[float] | None) -> list[str]:
    """The few words with more than an even share of the attention, the strongest first."""
    if not weights:
        return []
    words = [
        text[token.start : token.end]
        for weight, token in sorted(zip(weights, tokens, strict=False), reverse=True)
        if weight >= 1 / len(weights) and is_telling(token.word)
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
        PROBABILITY: None,
        "probabilities": None,
        "gold": aspect and aspect.label,
    }


class Format(NamedTuple):
    """`added` names the keys that follow a row's own. Only CSV has `columns`."""

    added: Sequence[str]
    columns: Sequence[str] = ()
    kept: Sequence[str] = ()  # those of `added` that are the input's, and may hold anything

    def lines(self, rows: Sequence[Row]) -> str:
        if self.columns:
            return csv_lines(map(flat(row).get, self.columns) for row in rows)
        plain = all(type(row.get(name)) in _PLAIN for name in self.kept for row in rows)
        return "".join(plain_json_lines(rows) if plain else map(json_line, rows))


def flat(row: Row) -> Row:
    """With the cells that a table has in place of `probabilities` and `span`."""
    chances = {f"p_{name}": round(p, 7) for name, p in (row["probabilities"] or {}).items()}
    return row | chances | dict(zip(("start", "end"), row["span"] or (), strict=False))
