"""Predicting any number of sentences in flat memory, a chunk at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.passages import columns_of
from absa.inference.prediction import Prediction, predict
from absa.inference.questions import Question
from absa.inference.rows import ATTENDED, Csv, Jsonl, Row, attended, unanswered
from absa.models.selection import check_kind
from absa.readers.records import Sentence

CHUNK = 1000  # sentences
_CHUNK_CHARACTERS = 200_000  # long texts come fewer at a time


class Answered(NamedTuple):
    """A chunk's output, and its counts of sentences, predictions, empty and unknown rows."""

    lines: str
    counts: Counter[str]


def chunks(sentences: Iterable[Sentence], size: int) -> Iterator[list[Sentence]]:
    chunk, characters = [], 0
    for sentence in sentences:
        chunk.append(sentence)
        characters += len(sentence.text) * max(len(sentence.aspects), 1)
        if len(chunk) == size or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def answerable(
    sentences: Iterable[Sentence], question: Question, source: str
) -> Iterator[Sentence]:
    """The same sentences, unless the model can say nothing about the first `CHUNK` of them."""
    sentences, unanswerable = iter(sentences), []
    for sentence in sentences:
        aspects = question.apply(sentence).aspects
        if any(map(question.knows, aspects)) or not (aspects or question.needs_aspects):
            yield sentence
            yield from sentences
            return
        unanswerable.append(sentence)
        if len(unanswerable) == CHUNK:
            break
        yield sentence
    if unknown := [
        aspect for sentence in unanswerable for aspect in question.apply(sentence).aspects
    ]:
        option = "--detect or --aspects" if question.architecture.detects else "--aspects"
        problem = question.unknown_category_error(unknown[0].category)
        raise InputError(f"{source}: {problem}; to ignore the file's aspects, give {option}")
    if unanswerable:
        check_kind(unanswerable, source, question.architecture)
        raise question.no_aspects_error(source, "--aspects")


def answer(
    classifier: Classifier, question: Question, format: Csv | Jsonl, chunk: list[Sentence]
) -> Answered:
    """A row for each aspect, or one for a sentence that has none."""
    asked = list(map(question.apply, chunk))
    rows: list[Row] = []
    for sentence, own in zip(asked, answers(classifier, question, asked), strict=True):
        for place, prediction in enumerate(own or [None]):
            if prediction:
                row = prediction._record()
            else:
                row = unanswered(sentence, sentence.aspects[place] if own else None)
            if ATTENDED in format.added:
                row[ATTENDED] = attended(prediction)
            row.update(columns_of(sentence))
            rows.append(row)
    counts = Counter(
        "predictions" if row["label"] else "unknown" if row["aspect"] else "empty" for row in rows
    )
    counts["sentences"] = len(chunk)
    return Answered(format.lines(rows), counts)


def answers(
    classifier: Classifier, question: Question, sentences: Sequence[Sentence]
) -> Iterator[list[Prediction | None]]:
    """Each sentence's predictions, with None in the place of a category that the model lacks."""
    known = [_known(sentence, question) for sentence in sentences]
    parts = classifier.module, classifier.architecture, classifier.schema
    found = iter(predict(*parts, [sentence for sentence in known if sentence], question.cut))
    for sentence, sent in zip(sentences, known, strict=True):
        own: list[Prediction | None] = [*next(found)] if sent else []
        for place, aspect in enumerate(sentence.aspects):
            if not question.knows(aspect):
                own.insert(place, None)
        yield own


def _known(sentence: Sentence, question: Question) -> Sentence | None:
    """Without the categories that the model lacks; None if they were all that it had."""
    aspects = list(filter(question.knows, sentence.aspects))
    if len(aspects) == len(sentence.aspects):
        return sentence
    return replace(sentence, aspects=aspects) if aspects else None
