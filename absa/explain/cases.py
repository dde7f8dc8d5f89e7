"""What several models make of the same sentences: CAN's Figures 3, 4 and 6."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from absa.data.datasets import encode, starts_of
from absa.data.examples import examples_of
from absa.data.lexicon import is_telling
from absa.data.schema import UNKNOWN, Schema
from absa.data.tasks import CATEGORY
from absa.data.tokens import Token
from absa.evaluation.scoring import infer
from absa.inference.classifier import Classifier
from absa.inference.prediction import Prediction
from absa.inference.questions import Question
from absa.inference.streaming import answers
from absa.io.escaping import visible
from absa.readers.records import MAX_ASPECTS, Aspect, Sentence, Span

FULL = 0.6  # the weight that gets the deepest shade


class Piece(NamedTuple):
    """A token, or what lies between two. `text` has no control characters."""

    text: str
    weight: float | None = None
    in_term: bool = False
    unknown: bool = False


def pieces(
    text: str,
    tokens: Sequence[Token],
    weights: Sequence[float] | None,
    schema: Schema,
    term: Span | None = None,
) -> list[Piece]:
    ids = schema.word_ids(token.word for token in tokens)
    first, last = term or (0, 0)
    weights = weights and _on_words(tokens, weights)
    result, done = [], 0
    for i, (_, start, end) in enumerate(tokens):
        weight, in_term = weights[i] if weights else None, first <= start < last
        result.append(Piece(visible(text[done:start]), in_term=in_term and start > first))
        unknown = ids[i] == UNKNOWN and not schema.encoder
        result.append(Piece(visible(text[start:end]), weight, in_term, unknown))
        done = end
    result.append(Piece(visible(text[done:])))
    return [piece for piece in result if piece.text]


def _on_words(tokens: Sequence[Token], weights: Sequence[float]) -> list[float]:
    """The weight of punctuation or a joining word goes to the word before it, or else the first.

    A network's state at the comma of "delicious, but" holds what it has just read.
    """
    telling = [is_telling(token.word) for token in tokens]
    if not any(telling):
        return list(weights)
    moved, owner = [0.0] * len(tokens), telling.index(True)
    for place, weight in enumerate(weights):
        owner = place if telling[place] else owner
        moved[owner] += weight
    return moved


def depth(weight: float) -> float:
    """From 0 to 1, on one scale for every row, so that diffuse attention looks pale."""
    return min(weight / FULL, 1) ** 0.75


class Verdict(NamedTuple):
    label: str
    probabilities: dict[str, float]
    pieces: list[Piece]
    undetected: bool  # the model would not have found this category itself

    def contradicts(self, gold: str | None) -> bool:
        """A label that the model was never taught, such as conflict, is no mistake of its own."""
        return gold in self.probabilities and gold != self.label


class Line(NamedTuple):
    """One aspect, with each model's verdict, or None from a model that lacks the category."""

    aspect: str
    gold: str | None
    verdicts: list[Verdict | None]


class Detection(NamedTuple):
    category: str
    probability: float
    pieces: list[Piece]


class Case(NamedTuple):
    sentence: Sentence
    lines: list[Line]
    detections: list[list[Detection]]  # for each model; empty unless it is multi-task

    @property
    def mistaken(self) -> bool:
        return any(
            verdict and verdict.contradicts(line.gold)
            for line in self.lines
            for verdict in line.verdicts
        )


def cases(
    classifiers: Sequence[Classifier], questions: Sequence[Question], sentences: Sequence[Sentence]
) -> Iterator[Case]:
    """Every model is asked about every aspect that is named, or that any of them finds."""
    detections = list(zip(*(_detect(each, sentences) for each in classifiers), strict=True))
    models = list(zip(classifiers, questions, strict=True))
    bare = [Sentence(sentence.text) for sentence in sentences]
    finds = zip(*(answers(*model, bare) for model in models), strict=True)
    asked = [_pooled(s, questions, own) for s, own in zip(sentences, finds, strict=True)]
    predictions = zip(*(answers(*model, asked) for model in models), strict=True)
    for sentence, by_model, found in zip(asked, predictions, detections, strict=True):
        lines = []
        for place, aspect in enumerate(sentence.aspects):
            verdicts = [
                _verdict(classifier, own[place], detected)
                for classifier, own, detected in zip(classifiers, by_model, found, strict=True)
            ]
            name, _ = classifiers[0].architecture.task.locate(aspect, sentence.text)
            lines.append(Line(name, aspect.label, verdicts))
        yield Case(sentence, lines, list(found))


def _pooled(
    sentence: Sentence, questions: Sequence[Question], found: Sequence[Sequence[Prediction | None]]
) -> Sentence:
    """With the aspects that are named, or else with those that any model has `found`."""
    named = [aspect for question in questions for aspect in question.apply(sentence).aspects]
    own = sorted((p for each in found for p in each if p), key=lambda p: p.span or ())
    aspects = named or [Aspect(span=p.span) if p.span else Aspect(category=p.aspect) for p in own]
    return replace(sentence, aspects=[*dict.fromkeys(aspects)][:MAX_ASPECTS])


def _verdict(
    classifier: Classifier, prediction: Prediction | None, detections: list[Detection]
) -> Verdict | None:
    if prediction is None:
        return None
    p, schema = prediction, classifier.schema
    id = schema.category_id(p.aspect)
    undetected = bool(detections) and id is not None and detections[id].probability <= 0.5
    shaded = pieces(p.text, p.tokens, p.attention, schema, p.span)
    return Verdict(p.label, p.probabilities, shaded, undetected)


def _detect(classifier: Classifier, sentences: Sequence[Sentence]) -> Iterator[list[Detection]]:
    """For each sentence, the probability and attention of every category."""
    if not classifier.architecture.detects:
        yield from ([] for _ in sentences)
        return
    schema = classifier.schema
    rows = [e for s in sentences for e in examples_of(s, (), CATEGORY, schema.tokenizer)]
    data = encode(rows, schema, CATEGORY)
    examples = iter(data.examples)
    for batch, output in infer(classifier.whole, data):
        assert output.detection is not None
        chances, attention = output.detection.sigmoid().tolist(), output.detection_attention
        for start, own in zip(starts_of(batch.host_lengths), chances, strict=True):
            sentence, _, tokens = next(examples)
            alphas: list = [None] * len(own)
            if attention is not None:
                alphas = attention[:, start : start + len(tokens)].tolist()
            yield [
                Detection(name, chance, pieces(sentence.text, tokens, weights, schema))
                for name, chance, weights in zip(schema.categories, own, alphas, strict=True)
                if tokens
            ]
