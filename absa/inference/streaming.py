"""Predicting any number of sentences in flat memory, a chunk at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from absa.errors import InputError
from absa.evaluation.audit import Audit
from absa.inference import evidence, passages
from absa.inference.prediction import Answer, Model, Prediction, Row, predict_rows
from absa.inference.questions import Question
from absa.inference.reviews import NUMBER, columns_of
from absa.inference.rows import (
    ATTENDED,
    MENTIONED,
    PROBABILITY,
    TEXT_START,
    Format,
    attended,
    excerpted,
    table_columns,
    unanswered,
)
from absa.models.selection import check_kind
from absa.readers.columns import plain
from absa.readers.records import Sentence

CHUNK = 1000  # sentences
_CHUNK_CHARACTERS = 200_000  # long texts come fewer at a time

# A chunk's output, and its counts of sentences, predictions, empty and unknown rows.
Answered = tuple[str, Counter[str]]


@dataclass(frozen=True)
class Request:
    """What is asked of a model, and so which texts it gets and which columns its rows have."""

    model: Model
    question: Question
    split: bool | None = None  # by default, if the model finds aspects and learnt from sentences
    language: str = "en"
    keep: Sequence[str] = ()  # columns of the input
    attended: bool = False
    reported: bool = True  # whether the rows may go on to a report

    @property
    def splits(self) -> bool:
        if self.split is not None:
            return self.split
        return self.question.finds and passages.learnt_from_sentences(self.model.schema)

    @property
    def is_audited(self) -> bool:
        """A network alone was audited at the usual threshold, and a blend regardless of it."""
        alike = self.model.blend or not self.question.cut
        return bool(self.reported and self.model.audit and self.question.finds and alike)

    def added_columns(self) -> list[str]:
        """Those that follow a row's own, in order."""
        task, named = self.model.architecture.task, self.question.categories
        first = [PROBABILITY] * (self.question.finds and self.model.architecture.detects)
        first += [ATTENDED] * self.attended + [*passages.OFFSETS] * self.splits
        last = [TEXT_START] if task.has_spans else [MENTIONED] if named else []
        last += [NUMBER, *evidence.COLUMNS * self.is_audited]
        own = [*table_columns(self.model.schema.labels, task), "span", "probabilities", MENTIONED]
        taken = set(map(plain, [*own, *first, *last])) - {"id", "text"}
        if clashes := [name for name in self.keep if plain(name) in taken]:
            problem = f"predictions have their own {clashes[0]!r}"
            raise InputError(f"{problem}; rename the column to keep it")
        return [*first, *self.keep, *last]

    def texts(self, reviews: Iterable[Sentence]) -> Iterable[Sentence]:
        """The reviews or their sentences."""
        if not self.splits:
            return reviews
        cut = passages.split if self.split else passages.split_long
        return cut(reviews, self.model.architecture.task, self.language)

    def chunks(
        self, reviews: Iterable[Sentence], source: str, size: int
    ) -> Iterator[list[Sentence]]:
        texts = evidence.numbered(self.texts(reviews)) if self.is_audited else self.texts(reviews)
        return chunks(answerable(texts, self.question, source), size)


def kept(names: Iterable[str]) -> list[str]:
    """The columns to carry along. The id and the text are carried anyway."""
    return [name for name in dict.fromkeys(names) if name not in ("id", "text")]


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


def answer(model: Model, question: Question, format: Format, chunk: list[Sentence]) -> Answered:
    rows = rows_of(model, question, format.added, chunk)
    counts = Counter(
        "predictions" if row["label"] else "unknown" if row["aspect"] else "empty" for row in rows
    )
    counts["sentences"] = len(chunk)
    return format.lines(rows), counts


def rows_of(
    model: Model, question: Question, added: Sequence[str], chunk: Sequence[Sentence]
) -> list[Row]:
    """A row for each aspect, or one for a sentence that has none, with the `added` columns."""
    asked, explained = list(map(question.apply, chunk)), ATTENDED in added
    answers = list(_answers(model, question, asked, explained))
    mentions = _mentions(model, question, chunk) if MENTIONED in added else None
    audit = model.audit if evidence.AUDIT in added else None
    proofs = _evidence(audit, asked, answers) if audit else None
    has_spans, rows, wanted = model.architecture.task.has_spans, list[Row](), set(added)
    for sentence, answer in zip(asked, answers, strict=True):
        mentioned = next(mentions) if mentions else None
        columns = {name: x for name, x in columns_of(sentence).items() if name in wanted}
        proof = next(proofs) if proofs else {}
        for row in answer.rows or [unanswered(sentence)]:
            if PROBABILITY not in wanted:
                del row[PROBABILITY]
            if explained:
                tokens, weights = row.pop("tokens", ()), row.pop("attention", None)
                row[ATTENDED] = attended(sentence.text, tokens, weights)
            if mentioned is not None:
                unsure = None if not model.architecture.detects else False
                row[MENTIONED] = str(row["aspect"]).casefold() in mentioned or unsure
            rows.append({**(excerpted(row) if has_spans else row), **columns, **proof})
            proof = dict.fromkeys(proof)  # only the first row has it
    return rows


def _evidence(
    audit: Audit, sentences: Sequence[Sentence], answers: Sequence[Answer]
) -> Iterator[dict[str, str | None]]:
    numbers = (columns_of(sentence)[evidence.CHANCES] for sentence in sentences)
    opinions = (map(itemgetter("aspect", "label"), answer.rows) for answer in answers)
    return evidence.cells(audit, numbers, opinions, [answer.chances for answer in answers])


def _mentions(model: Model, question: Question, chunk: Sequence[Sentence]) -> Iterator[set[str]]:
    """The categories that the model finds in each sentence, and those that the file labels."""
    no_aspect = [Sentence(sentence.text) for sentence in chunk]
    detects, nothing = model.architecture.detects, [Answer([])] * len(chunk)
    found = _answers(model, question, no_aspect, explained=False) if detects else nothing
    for sentence, (rows, _) in zip(chunk, found, strict=True):
        names = [a.category for a in sentence.aspects if a.label]
        yield {str(name).casefold() for name in names + [row["aspect"] for row in rows]}


def answers(
    model: Model, question: Question, sentences: Sequence[Sentence]
) -> Iterator[list[Prediction | None]]:
    """Each sentence's predictions, with None in the place of a category that the model lacks."""
    for rows, _ in _answers(model, question, sentences, explained=True):
        yield [Prediction(**row) if row["label"] else None for row in rows]


def _answers(
    model: Model, question: Question, sentences: Sequence[Sentence], explained: bool
) -> Iterator[Answer]:
    """A category that the model lacks has an `unanswered` row."""
    known = [_known(sentence, question) if sentence.aspects else sentence for sentence in sentences]
    found = iter(predict_rows(model, list(filter(None, known)), question.cut, explained))
    for sentence, sent in zip(sentences, known, strict=True):
        own = next(found) if sent else Answer([])
        if sent is sentence:
            yield own
        else:
            rows, knows = iter(own.rows), question.knows
            yield Answer(
                [next(rows) if knows(a) else unanswered(sentence, a) for a in sentence.aspects]
            )


def _known(sentence: Sentence, question: Question) -> Sentence | None:
    """Without the categories that the model lacks; None if they were all that it had."""
    aspects = list(filter(question.knows, sentence.aspects))
    if len(aspects) == len(sentence.aspects):
        return sentence
    return replace(sentence, aspects=aspects) if aspects else None
