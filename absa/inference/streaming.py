"""Predicting any number of sentences in flat memory, a chunk at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.prediction import Prediction, Row, predict_rows
from absa.inference.questions import Question
from absa.inference.reviews import columns_of
from absa.inference.rows import ATTENDED, MENTIONED, Format, attended, excerpted, unanswered
from absa.models.selection import check_kind
from absa.readers.records import Sentence

CHUNK = 1000  # sentences
_CHUNK_CHARACTERS = 200_000  # long texts come fewer at a time

# A chunk's output, and its counts of sentences, predictions, empty and unknown rows.
Answered = tuple[str, Counter[str]]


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
        option = "--detect or --aspects" if question.architecture.finds else "--aspects"
        problem = question.unknown_category_error(unknown[0].category)
        raise InputError(f"{source}: {problem}; to ignore the file's aspects, give {option}")
    if unanswerable:
        check_kind(unanswerable, source, question.architecture)
        raise question.no_aspects_error(source, "--aspects")


def answer(
    classifier: Classifier, question: Question, format: Format, chunk: list[Sentence]
) -> Answered:
    """A row for each aspect, or one for a sentence that has none."""
    asked, explained = list(map(question.apply, chunk)), ATTENDED in format.added
    rows: list[Row] = []
    mentions = _mentions(classifier, question, chunk) if MENTIONED in format.added else None
    for sentence, own in zip(asked, _rows(classifier, question, asked, explained), strict=True):
        mentioned = next(mentions) if mentions else None
        columns = {name: x for name, x in columns_of(sentence).items() if name in format.added}
        for place, found in enumerate(own or [None]):
            row = found or unanswered(sentence, sentence.aspects[place] if own else None)
            if explained:
                tokens, weights = row.pop("tokens", ()), row.pop("attention", None)
                row[ATTENDED] = attended(sentence.text, tokens, weights)
            if mentioned is not None:
                unsure = None if not classifier.architecture.detects else False
                row[MENTIONED] = str(row["aspect"]).casefold() in mentioned or unsure
            rows.append(
                (excerpted(row) if classifier.architecture.task.has_spans else row) | columns
            )
    counts = Counter(
        "predictions" if row["label"] else "unknown" if row["aspect"] else "empty" for row in rows
    )
    counts["sentences"] = len(chunk)
    return format.lines(rows), counts


def _mentions(
    classifier: Classifier, question: Question, chunk: Sequence[Sentence]
) -> Iterator[set[str]]:
    """The categories that the model finds in each sentence, and those that the file labels."""
    no_aspect = [Sentence(sentence.text) for sentence in chunk]
    detects = classifier.architecture.detects
    found = (
        _rows(classifier, question, no_aspect, explained=False) if detects else [()] * len(chunk)
    )
    for sentence, rows in zip(chunk, found, strict=True):
        names = [a.category for a in sentence.aspects if a.label]
        yield {str(name).casefold() for name in names + [row["aspect"] for row in rows if row]}


def answers(
    classifier: Classifier, question: Question, sentences: Sequence[Sentence]
) -> Iterator[list[Prediction | None]]:
    """Each sentence's predictions, with None in the place of a category that the model lacks."""
    for own in _rows(classifier, question, sentences, explained=True):
        yield [Prediction(**row) if row else None for row in own]


def _rows(
    classifier: Classifier, question: Question, sentences: Sequence[Sentence], explained: bool
) -> Iterator[Sequence[Row | None]]:
    known = [_known(sentence, question) if sentence.aspects else sentence for sentence in sentences]
    found = iter(predict_rows(classifier, list(filter(None, known)), question.cut, explained))
    for sentence, sent in zip(sentences, known, strict=True):
        own = next(found) if sent else []
        if sent is sentence:
            yield own
        else:
            yield [own.pop(0) if question.knows(aspect) else None for aspect in sentence.aspects]


def _known(sentence: Sentence, question: Question) -> Sentence | None:
    """Without the categories that the model lacks; None if they were all that it had."""
    aspects = list(filter(question.knows, sentence.aspects))
    if len(aspects) == len(sentence.aspects):
        return sentence
    return replace(sentence, aspects=aspects) if aspects else None
