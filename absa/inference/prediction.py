"""A model's outputs as records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from torch import nn

from absa.data.datasets import Dataset, encode, starts_of
from absa.data.examples import Example, examples_of
from absa.data.schema import Schema
from absa.data.tasks import Task
from absa.data.tokens import Token
from absa.errors import InputError
from absa.evaluation.scoring import infer
from absa.models.architecture import Architecture
from absa.readers.records import Aspect, Sentence, Span


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The polarity of one aspect, as `Classifier.predict` gives it.

    Attributes:
        id: The sentence's id, if it has one.
        text: The sentence.
        aspect: The category, or the term.
        span: The term's offsets in `text`, or None for a category.
        label: The likeliest label.
        probabilities: Each label's probability.
        gold: The label that the input gave the aspect, if any.
        tokens: The tokens that the model read, each with `word`, `start` and `end`.
        attention: A weight for each token, or None from a model without attention.

    Example:
        >>> ((prediction,),) = absa.build("mn", reviews).predict(["Hot soup!"], aspects="soup")
        >>> prediction.aspect, prediction.span, [token.word for token in prediction.tokens]
        ('soup', (4, 8), ['hot', 'soup', '!'])
    """

    id: str | None
    text: str
    aspect: str
    span: Span | None
    label: str
    probabilities: dict[str, float]
    gold: str | None
    tokens: list[Token] = field(repr=False)
    attention: list[float] | None = field(repr=False)

    def _record(self) -> dict[str, Any]:
        """A line of predictions.jsonl."""
        return {k: v for k, v in vars(self).items() if k not in ("tokens", "attention")}


def predict(
    module: nn.Module,
    architecture: Architecture,
    schema: Schema,
    sentences: Sequence[Sentence],
    cut: float = 0.0,
) -> list[list[Prediction]]:
    """For each sentence a prediction for each of its aspects, or for each category found in it.

    A category is found if its logit is over `cut`.
    """
    # Classifying every category and keeping those detected spares a second pass over the text.
    candidates = [Aspect(category=name) for name in schema.categories if architecture.detects]
    task, examples = architecture.task, []
    for sentence in sentences:
        aspects = sentence.aspects or candidates
        examples.append(examples_of(sentence, aspects, task, schema.tokenizer) if aspects else [])
    answers = _answers(module, encode(list(chain(*examples)), schema, task), task, cut)
    return [list(chain(*islice(answers, len(own)))) for own in examples]


def classify(module: nn.Module, data: Dataset, task: Task) -> list[Prediction]:
    """A prediction for every aspect, in the data's order."""
    return list(chain(*_answers(module, data, task)))


def _answers(
    module: nn.Module, data: Dataset, task: Task, cut: float = 0.0
) -> Iterator[list[Prediction]]:
    """Each example's predictions. Where its sentence names no aspect, only the detected ones."""
    examples = iter(data.examples)
    for batch, output in infer(module, data):
        if output.logits.isnan().any():
            raise InputError("the model's outputs are not numbers, so its weights are unusable")
        probabilities = iter(output.logits.float().softmax(1).tolist())
        attention = None if output.attention is None else output.attention.float().cpu().numpy()
        found = None if output.detection is None else (output.detection > cut).tolist()
        for row, start in enumerate(starts_of(batch.host_lengths).tolist()):
            example, predictions = next(examples), []
            tokens = slice(start, start + len(example.tokens))
            for rank, aspect in enumerate(example.aspects):
                chances = next(probabilities)
                # A sentence that names no aspect was asked about each category, in their order.
                if example.sentence.aspects or (found and found[row][rank] and example.tokens):
                    by_label = dict(zip(data.schema.labels, chances, strict=True))
                    weights = None if attention is None else attention[rank, tokens].tolist()
                    predictions.append(_prediction(example, aspect, task, by_label, weights))
            yield predictions


def _prediction(
    example: Example,
    aspect: Aspect,
    task: Task,
    probabilities: dict[str, float],
    attention: list[float] | None,
) -> Prediction:
    name, span = task.locate(aspect, example.sentence.text)
    return Prediction(
        id=example.sentence.id,
        text=example.sentence.text,
        aspect=name,
        span=span,
        label=max(probabilities, key=probabilities.__getitem__),
        probabilities=probabilities,
        gold=aspect.label,
        tokens=example.tokens,
        attention=attention,
    )
