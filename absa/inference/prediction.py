"""A model, and its outputs as records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np
from torch import Tensor, nn

from absa.data.datasets import Dataset, encode, starts_of
from absa.data.examples import Example, examples_of
from absa.data.schema import Schema
from absa.data.tagging import SentenceDataset, decode
from absa.data.tokens import LazyTokens, Token
from absa.errors import InputError
from absa.evaluation.audit import Audit, calibrated
from absa.evaluation.scoring import infer, tag
from absa.models.architecture import Architecture
from absa.models.blend import Blend, Blended, Mixed
from absa.models.config import Config
from absa.models.output import Output
from absa.models.transformer import remembering
from absa.readers.records import Aspect, Sentence, Span

Row = dict[str, Any]
Places = tuple[list[int], list[int]]  # each aspect's example in its batch, and its rank there

_TOGETHER = 1000  # sentences whose states an encoder keeps from finding terms to classifying them
_LEAD = 0.01  # a logit
_ROWS = 1000  # encoded at once. Each term of a long text is a row of up to a thousand tokens


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The polarity of one aspect, as `Classifier.predict` gives it.

    Attributes:
        id: The sentence's id, if it has one.
        text: The sentence.
        aspect: The category, or the term.
        span: The term's offsets in `text`, or None for a category.
        label: The likeliest label.
        probability: For a category that the model found, the chance that the text has it with
            this label. It is None for other aspects.
        probabilities: Each label's probability, given that the text has an opinion of the aspect.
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
    probability: float | None = None
    probabilities: dict[str, float]
    gold: str | None
    tokens: list[Token] = field(repr=False)
    attention: list[float] | None = field(repr=False)

    def _record(self) -> dict[str, Any]:
        """A line of predictions.jsonl."""
        left_out = "probability", "tokens", "attention"
        return {k: v for k, v in vars(self).items() if k not in left_out}


@dataclass(eq=False, repr=False)
class Model:
    """All that answers: a network, and perhaps a linear model that is blended with it."""

    config: Config
    schema: Schema
    module: nn.Module
    blend: Blend | None = None
    audit: Audit | None = field(default=None, kw_only=True)  # of its `Answer.chances`

    @property
    def architecture(self) -> Architecture:
        return self.config.architecture

    @property
    def whole(self) -> nn.Module:
        """The network and the linear model as one module."""
        return Blended(self.module, self.blend) if self.blend else self.module


class Answer(NamedTuple):
    """What a model says of one sentence."""

    rows: list[Row]  # the fields of a `Prediction` for each of its own or found aspects
    chances: np.ndarray | None = None  # [C, L] of each pair, if the model looked for categories


def predict_rows(
    model: Model, sentences: Sequence[Sentence], cut: float, explained: bool
) -> list[Answer]:
    """An answer for each sentence.

    A category, or a token of a term, is found if its logit is over `cut`. `tokens` and `attention`
    come only if `explained`.
    """
    # Asking about every category and keeping those detected spares a second pass over the text.
    every = tuple(Aspect(category=c) for c in model.schema.categories if model.architecture.detects)
    rows, tags = [], model.architecture.tags and cut < math.inf
    for first in range(0, len(sentences), _TOGETHER):
        own = sentences[first : first + _TOGETHER]
        plain = [each for each in own if tags and not each.aspects]
        with remembering():
            terms = _find_terms(model, plain, cut) if plain else {}
            asked = [(each, tuple(each.aspects) or terms.get(each.text, every)) for each in own]
            rows += _answer(model, asked, cut, explained)
    return rows


def _find_terms(
    model: Model, sentences: list[Sentence], cut: float
) -> dict[str, tuple[Aspect, ...]]:
    data = SentenceDataset(sentences, model.schema)
    _check_numbers(logits := tag(model.module, data))
    found = zip(data.rows, decode(data, logits, cut), strict=True)
    return {text: tuple(Aspect(span=span) for span in spans) for text, spans in found}


def _answer(
    model: Model, asked: Sequence[tuple[Sentence, tuple[Aspect, ...]]], cut: float, explained: bool
) -> list[Answer]:
    examples, owners, schema, task = [], [], model.schema, model.architecture.task
    lazy = not (explained or task.has_spans or schema.tokenizer)
    for place, (sentence, aspects) in enumerate(asked):
        if not aspects:
            continue
        if lazy:
            own = [Example(sentence, aspects, LazyTokens(sentence.text))]
        else:
            own = examples_of(sentence, aspects, task, schema.tokenizer)
        examples += own
        owners += [place] * len(own)
    rows: list[list[Row]] = [[] for _ in asked]
    chances: list[np.ndarray | None] = [None] * len(asked)
    for first in range(0, len(examples), _ROWS):
        data = encode(examples[first : first + _ROWS], schema, task)
        for index, answer in enumerate(_answers(model, data, cut, explained), first):
            rows[owners[index]] += answer.rows
            chances[owners[index]] = answer.chances
    return list(map(Answer, rows, chances))


def classify(model: Model, data: Dataset) -> list[Prediction]:
    """A prediction for every aspect, in the data's order."""
    with remembering():
        answers = _answers(model, data, 0.0, explained=True)
        return [Prediction(**row) for answer in answers for row in answer.rows]


def _answers(model: Model, data: Dataset, cut: float, explained: bool) -> Iterator[Answer]:
    """One for each example."""
    labels, task, end = data.schema.labels, model.architecture.task, 0
    for batch, output in infer(model.whole, data, explained):
        _check_numbers(output.logits)
        first, end = end, end + len(batch)
        examples = data.examples[first:end]
        named = np.array([bool(example.sentence.aspects) for example in examples])
        speaks = np.array([output.detection is not None and each.speaks for each in examples])
        kept, owners, ranks = _answered(examples, output, cut, named, speaks)
        chances = output.logits.float().softmax(1).cpu().numpy()[kept]
        starts, attention = starts_of(batch.host_lengths), None
        if explained and output.attention is not None:
            attention = output.attention.float().cpu().numpy()
        likeliest, rows = chances.argmax(1).tolist(), [list[Row]() for _ in examples]
        found = _as_found(model, output, kept, (owners, ranks))
        every = zip(owners, ranks, chances.tolist(), likeliest, found, strict=True)
        for owner, rank, given, best, pair in every:
            sentence, aspects, tokens = examples[owner]
            own, chance = pair if pair and not sentence.aspects else (given, None)
            name, span = task.locate(aspects[rank], sentence.text)
            row: Row = {
                "id": sentence.id,
                "text": sentence.text,
                "aspect": name,
                "span": span,
                "label": labels[best],
                "probability": chance,
                "probabilities": dict(zip(labels, own, strict=True)),
                "gold": aspects[rank].label,
            }
            if explained:
                where = rank, slice(starts[owner], starts[owner] + len(tokens))
                row["tokens"] = tokens
                row["attention"] = None if attention is None else attention[where].tolist()
            rows[owner].append(row)
        if (pairs := _pair_chances(output, (owners, ranks), chances)) is None:
            yield from map(Answer, rows)
        else:
            every_pair = zip(rows, pairs * speaks[:, None, None], named.tolist(), strict=True)
            yield from (Answer(own, None if names else x) for own, x, names in every_pair)


def _as_found(
    model: Model, output: Output, kept: np.ndarray, places: Places
) -> list[tuple[list[float], float] | None]:
    """The labels' probabilities for each `kept` aspect, if it was found, and its pair's chance.

    A blend's threshold and its favour for rare labels choose the answer, and are no part of these.
    A label that only the favour has chosen is drawn level with the likeliest.
    """
    if output.detection is None or not kept.any():
        return [None] * kept.sum()
    best = output.logits.argmax(1, keepdim=True)
    logits = (output.as_given if isinstance(output, Mixed) else output.logits).float()
    lead = (logits.argmax(1, keepdim=True) != best) * _LEAD
    levelled = logits.scatter(1, best, logits.amax(1, keepdim=True) + lead)
    labels, levelled, best = (
        each.cpu().numpy()[kept] for each in (logits.softmax(1), levelled.softmax(1), best)
    )
    # A found category's rank is its number. A sentence may name more aspects than there are those.
    at = places[0], np.minimum(places[1], output.detection.shape[1] - 1)
    if (cut := model.blend.cut if model.blend else 0.0) is None:  # an older blend has not kept it
        pairs = cast(Mixed, output).chances.numpy()[at]
    else:
        pairs = labels * (output.detection.float() + cut).sigmoid().cpu().numpy()[at][:, None]
    pairs = calibrated(pairs, model.audit.calibration) if model.audit else pairs
    chances = np.take_along_axis(np.minimum(pairs, levelled), best, 1)[:, 0].astype(float).round(4)
    return list(zip(levelled.tolist(), chances.tolist(), strict=True))


def _pair_chances(output: Output, found: Places, labels: np.ndarray) -> Any:
    """`[B, C, L]` for the sentences that name no category, or None from a model that finds none.

    A network alone labels only the categories that it has `found`, so the others have no chance.
    """
    if output.detection is None:
        return None
    if isinstance(output, Mixed):
        return output.chances.numpy()
    mentions = output.detection.float().sigmoid().cpu().numpy()
    # A sentence may name more aspects than there are categories.
    pairs = np.zeros((len(mentions), max([mentions.shape[1] - 1, *found[1]]) + 1, labels.shape[1]))
    pairs[found] = labels
    return pairs[:, : mentions.shape[1]] * mentions[..., None]


def _check_numbers(logits: Tensor) -> None:
    if logits.isnan().any():
        raise InputError("the model's outputs are not numbers, so its weights are unusable")


def _answered(
    examples: Sequence[Example], output: Output, cut: float, named: np.ndarray, speaks: np.ndarray
) -> tuple[np.ndarray, list[int], list[int]]:
    """Which of a batch's aspects get a prediction, and the example and rank of each of those."""
    counts = np.array([len(example.aspects) for example in examples])
    owners, ranks = np.nonzero(np.arange(counts.max()) < counts[:, None])
    kept = np.ones(len(owners), bool)
    if output.detection is not None:
        # A sentence that names no aspect was asked about each category, in their order.
        kept, found = named[owners], (output.detection > cut).cpu().numpy() & speaks[:, None]
        kept[~kept] = found[owners[~kept], ranks[~kept]]
    return kept, owners[kept].tolist(), ranks[kept].tolist()
