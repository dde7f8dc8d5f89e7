"""What several models make of the same sentences: CAN's Figures 3, 4 and 6."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from absa.data.datasets import encode, starts_of
from absa.data.examples import examples_of
from absa.data.tasks import CATEGORY
from absa.evaluation.scoring import infer
from absa.explain.shading import Piece, pieces
from absa.inference.classifier import Classifier
from absa.inference.prediction import Prediction, find_terms
from absa.inference.questions import Question
from absa.inference.streaming import answers
from absa.readers.records import MAX_ASPECTS, Aspect, Sentence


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
    asked = [_pooled(s, questions, found) for s, found in zip(sentences, detections, strict=True)]
    models = list(zip(classifiers, questions, strict=True))
    asked = _with_terms(asked, [each for each, question in models if not question.terms])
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
    sentence: Sentence, questions: Sequence[Question], detections: Sequence[list[Detection]]
) -> Sentence:
    named = [aspect for question in questions for aspect in question.apply(sentence).aspects]
    found = [Aspect(category=d.category) for own in detections for d in own if d.probability > 0.5]
    return replace(sentence, aspects=tuple(dict.fromkeys(named or found)))


def _with_terms(sentences: list[Sentence], classifiers: Sequence[Classifier]) -> list[Sentence]:
    """Where a sentence names no term, it gets those that any of the models finds."""
    plain = [sentence for sentence in sentences if not sentence.aspects]
    found = [find_terms(c.module, c.schema, plain) for c in classifiers if c.architecture.tags]

    def filled(sentence: Sentence) -> Sentence:
        terms = {aspect for own in found for aspect in own[sentence.text]}
        return replace(sentence, aspects=sorted(terms, key=attrgetter("span"))[:MAX_ASPECTS])

    return [sentence if sentence.aspects else filled(sentence) for sentence in sentences]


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
