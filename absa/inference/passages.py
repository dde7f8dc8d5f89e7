"""Cutting reviews into sentences, and carrying a file's columns along to their predictions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from absa.data.tasks import Task
from absa.io.files import log
from absa.readers.records import Aspect, Sentence, Span

OFFSETS = ("sentence_start", "sentence_end")

_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE = re.compile(r"[^\r\n]+(?:\r?\n[ \t]*(?=[a-z])[^\r\n]+)*")  # a wrapped line goes on
_SAMPLE = 200  # the first texts, which stand for the whole input
_FAR_LONGER = 2.5
_SENTENCE_LENGTH = 80  # characters, for a model that does not say what it was trained on


@dataclass(frozen=True)
class Passage(Sentence):
    """A sentence with further `columns` for each row of its predictions."""

    columns: Mapping[str, Any] = field(default_factory=dict, kw_only=True)


def columns_of(sentence: Sentence) -> Mapping[str, Any]:
    return sentence.columns if isinstance(sentence, Passage) else {}


def carrying(sentence: Sentence, columns: Mapping[str, Any]) -> Passage:
    return Passage(**vars(sentence), columns=columns)


def sentence_spans(text: str, language: str = "en") -> Iterator[Span]:
    """Where each sentence is, without the white space around it. A line break also ends one."""
    from sentencex import get_sentence_boundaries

    for line in _LINE.finditer(_SURROGATE.sub("\ufffd", text)):
        ends = {found["end_index"] for found in get_sentence_boundaries(language, line[0])}
        start = 0
        for end in sorted(ends | {len(line[0])}):
            piece = line[0][start:end]
            if size := len(piece.strip()):
                first = line.start() + start + len(piece) - len(piece.lstrip())
                yield first, first + size
            start = end


def split(reviews: Iterable[Sentence], task: Task, language: str = "en") -> Iterator[Passage]:
    """Each review's sentences, with its id and their offsets in it.

    A term goes with its sentence. A category is left out, since nothing says where it belongs.
    """
    labelled = None  # the last review that had categories
    for review in reviews:
        if review.aspects and not task.has_spans:
            if labelled is None:
                log.warning("--split ignores the file's aspects, since they name no sentence")
            if labelled == review.text:
                continue  # a further row of the same review
            labelled = review.text
        terms = [a for a in review.aspects if a.span] if task.has_spans else []
        for start, end in _around(sentence_spans(review.text, language), terms) or [(0, 0)]:
            own = [
                replace(a, span=(max(a.span[0] - start, 0), min(a.span[1], end) - start))
                for a in terms
                if a.span and a.span[0] < end and start < a.span[1]
            ]
            columns = {**dict(zip(OFFSETS, (start, end), strict=True)), **columns_of(review)}
            yield Passage(review.text[start:end], own, id=review.id, columns=columns)


def _around(spans: Iterable[Span], terms: Sequence[Aspect]) -> list[Span]:
    """The spans, joined wherever a term runs from one into the next."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and any(a.span and a.span[0] < joined[-1][1] <= start < a.span[1] for a in terms):
            start, _ = joined.pop()
        joined.append((start, end))
    return joined


def suggesting_split(sentences: Iterable[Sentence], trained: float | None) -> Iterator[Sentence]:
    """The same sentences, with a warning if they are far longer than the `trained` mean."""
    count = length = 0

    def judge() -> None:
        if length > _FAR_LONGER * count * (trained or _SENTENCE_LENGTH):
            usual = f"the model was trained on texts of {trained:.0f}" if trained else None
            log.warning(
                f"these texts average {length / count:,.0f} characters, and "
                f"{usual or f'a sentence has about {_SENTENCE_LENGTH}'}; "
                "--split cuts them into sentences, which usually finds more"
            )

    for sentence in sentences:
        if count < _SAMPLE and sentence.text and not sentence.aspects:
            count, length = count + 1, length + len(sentence.text)
            if count == _SAMPLE:
                judge()
        yield sentence
    if count < _SAMPLE:
        judge()
