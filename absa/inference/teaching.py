"""A saved model's probabilities on unlabelled texts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice

import numpy as np

from absa.data.datasets import encode
from absa.data.examples import Example, SoftLabels, examples_of
from absa.data.tagging import SentenceDataset, decode
from absa.errors import InputError
from absa.evaluation.scoring import infer, tag
from absa.inference.classifier import Classifier
from absa.inference.questions import Question
from absa.inference.serving import Precision, served
from absa.models.transformer import remembering
from absa.readers.records import MAX_ASPECTS, Aspect, Sentence


class Teacher:
    """A model that finds aspects labels those that it finds.

    Another labels those that a text names. If it names none, those are all of a category model's
    categories, or whichever of the `known` terms the text has.
    """

    def __init__(self, model: Classifier, precision: Precision, known: Sequence[str]) -> None:
        self.architecture, self.schema = model.architecture, model.schema
        self.module = replace(model, module=served(model.module, precision)).whole
        self.task = model.architecture.task
        wanted = known or self.schema.categories or None
        self.question = Question(self.architecture, self.schema, wanted)

    def label(self, sentences: Sequence[Sentence]) -> Iterator[SoftLabels]:
        """One for each sentence. Their texts must differ, and be few enough to hold the states."""
        examples_for = partial(examples_of, task=self.task, tokenizer=self.schema.tokenizer)
        with remembering():
            asked, findings = self._aspects(sentences)
            rows = list(map(examples_for, (Sentence(each.text) for each in sentences), asked))
            chances, mentions = self._answers([example for own in rows for example in own])
        parts = np.split(chances, np.cumsum(list(map(len, asked)))[:-1])
        every = zip(sentences, asked, parts, rows, mentions or findings, strict=True)
        for sentence, aspects, own, examples, finding in every:
            if mentions:
                aspects, own = list(compress(aspects, finding > 0.5)), own[finding > 0.5]
            labels = [self.schema.labels[best] for best in own.argmax(1)]
            labelled = [replace(a, label=label) for a, label in zip(aspects, labels, strict=True)]
            # Categories that were merely asked about need not have their own words, as Ro assumes.
            overlapping = True if finding is None else None
            said = Sentence(sentence.text, labelled, id=sentence.id, overlapping=overlapping)
            rest = iter(labelled)  # a row takes as many as it was asked about, or all that are left
            kept = [Example(said, tuple(islice(rest, len(e.aspects))), e.tokens) for e in examples]
            yield SoftLabels(said, kept, own, finding)

    def _aspects(self, sentences: Sequence[Sentence]) -> tuple[list[Sequence[Aspect]], list]:
        """What to classify in each sentence, and the probabilities of its tags if there are any."""
        if self.architecture.tags:
            data = SentenceDataset(sentences, self.schema)
            logits = tag(self.module, data)
            found = [own[:MAX_ASPECTS] for own in decode(data, logits)]
            tags = np.split(logits.softmax(1).numpy(), data.starts[1:])
            return [[Aspect(span=span) for span in own] for own in found], tags
        asked: list[Sequence[Aspect]] = []
        for sentence in sentences:
            named = list(filter(self.question.knows, self.task.aspects(sentence)))
            if self.architecture.detects or not named:
                named = list(self.question.apply(Sentence(sentence.text)).aspects)
            asked.append(named)
        return asked, [None] * len(sentences)

    def _answers(self, examples: list[Example]) -> tuple[np.ndarray, list[np.ndarray]]:
        """The aspects' probabilities, and each example's of detection if the model has that."""
        chances, mentions = [np.empty((0, len(self.schema.labels)), np.float32)], []
        data = encode(examples, self.schema, self.task)
        for _, output in infer(self.module, data, explained=False):
            chances.append(output.logits.float().softmax(1).cpu().numpy())
            if output.detection is not None:
                mentions += list(output.detection.float().sigmoid().cpu().numpy())
        if np.isnan(every := np.concatenate(chances)).any():
            raise InputError("the teacher's outputs are not numbers, so its weights are unusable")
        return every, mentions
