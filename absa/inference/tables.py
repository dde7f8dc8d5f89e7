"""Predictions for a data frame, as a data frame."""

from typing import Any

from absa.data.tasks import Task
from absa.inference import reviews, streaming
from absa.inference.reviews import REVIEW_ID
from absa.inference.rows import flat, table_columns
from absa.readers import frames
from absa.readers.reader import Reader


def reader_of(value: Any, task: Task) -> Reader | None:
    """A reader of `value` if that is a data frame, or the reader of one."""
    if frames.is_frame(value):
        return Reader(value, task=task.name)
    return value if isinstance(value, Reader) and frames.is_frame(value.path) else None


def predict(request: streaming.Request, reader: Reader) -> Any:
    """What `absa predict` would write as CSV, in a frame like the reader's."""
    model, question, added = request.model, request.question, request.added_columns()
    rows = reader._with_cells(request.keep, optional=[REVIEW_ID])
    replaced = request.split or question.categories or question.terms  # the frame's own aspects
    if not (replaced or (reader.columns or {}).get("category")):
        rows = reviews.checking_categories(rows, question.knows, str(reader), "split=True")
    passages = reviews.numbered(rows, question.knows)
    texts = reviews.joined(passages) if replaced else passages
    names = table_columns(model.schema.labels, model.architecture.task, added)
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for chunk in request.chunks(texts, str(reader), streaming.CHUNK):
        for row in map(flat, streaming.rows_of(model, question, added, chunk)):
            for name, cells in columns.items():
                cells.append(row.get(name))
    return frames.like(reader.path, columns)
