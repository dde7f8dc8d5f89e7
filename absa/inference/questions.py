"""Which aspects of a sentence a model is asked about."""

import math
from collections.abc import Iterable
from dataclasses import replace

from absa.data.schema import Schema
from absa.data.tokens import LazyTokens, tokenize, words_of
from absa.errors import InputError
from absa.models.architecture import Architecture
from absa.models.registry import names
from absa.readers.records import Aspect, Sentence
from absa.settings import FRACTION

ALL = "all"


def finders() -> str:
    """The models that find aspects, for a message."""
    return f"one of {names(lambda model: model.detects)}, or a term model with --find-terms"


class Question:
    """What a model is asked about each sentence: the `wanted` aspects, or else its own.

    `wanted` names categories, or terms to look for in the text, or is "all" for every category.
    A multi-task model finds the categories whose probability is over `threshold`, and a model with
    tags finds terms likewise.
    """

    def __init__(
        self,
        architecture: Architecture,
        schema: Schema,
        wanted: str | Iterable[str] | None = None,
        threshold: float | None = None,
    ) -> None:
        self.architecture, self.schema = architecture, schema
        self.cut = 0.0  # the threshold as a logit
        if threshold is not None:
            if not architecture.finds:
                raise InputError(f"a threshold needs {finders()}")
            if wanted is not None:
                raise InputError(
                    "a threshold is for finding aspects, so it cannot go with named ones"
                )
            self.cut = math.log(FRACTION.check("the threshold", threshold) / (1 - threshold))
        self.categories: list[Aspect] = []
        self.terms: set[tuple[str, ...]] = set()
        if wanted is None:
            return
        if wanted == ALL and architecture.task.has_spans:
            raise InputError(f"{architecture.name} has no categories; name the terms to look for")
        if isinstance(wanted, str):
            wanted = schema.categories if wanted == ALL else [wanted]
        wanted = list(wanted)
        if not wanted or not all(isinstance(name, str) and self._words(name) for name in wanted):
            raise InputError(f'aspects must be "{ALL}" or a list of names, not {wanted!r}')
        if architecture.task.has_spans:
            self.terms = set(map(self._words, wanted))
            self.cut = math.inf  # so that no others are found
        else:
            distinct = dict.fromkeys(map(self._spelled, wanted))
            self.categories = [Aspect(category=name) for name in distinct]

    def apply(self, sentence: Sentence) -> Sentence:
        """The sentence with just the aspects to classify."""
        if not (sentence.aspects or self.terms or self.categories):
            return sentence
        aspects = self.architecture.task.aspects(sentence)
        if self.terms:
            aspects = self._terms(sentence.text, aspects)
        elif self.categories:
            aspects = self._categories(aspects) if sentence.text.strip() else []
        return replace(sentence, aspects=aspects) if aspects or sentence.aspects else sentence

    @property
    def finds(self) -> bool:
        """Whether the model looks for the aspects of a sentence that names none."""
        return self.architecture.finds and not (self.categories or self.terms)

    @property
    def needs_aspects(self) -> bool:
        """Whether there is nothing to say about a sentence that names none."""
        return not (self.architecture.finds or self.categories or self.terms)

    def no_aspects_error(self, source: str, option: str) -> InputError:
        """The complaint about a `source` that names no aspects."""
        if self.architecture.task.has_spans:
            remedy = f"give {option} the terms to look for, or train it with --find-terms"
        else:
            choices, models = ", ".join(self.schema.categories), names(lambda model: model.detects)
            remedy = f'give {option} "{ALL}" or some of {choices}; or use {models}'
        return InputError(f"{self.architecture.name} cannot find aspects in {source}; {remedy}")

    def knows(self, aspect: Aspect) -> bool:
        return self.schema.knows(self.architecture.task.category(aspect))

    def unknown_category_error(self, category: object) -> InputError:
        known = ", ".join(self.schema.categories)
        return InputError(f"the model has no category {category!r}; it knows {known}")

    def _spelled(self, category: str) -> str:
        if (id := self.schema.category_id(category)) is None:
            raise self.unknown_category_error(category)
        return self.schema.categories[id]

    def _categories(self, own: list[Aspect]) -> list[Aspect]:
        """The wanted categories. One that the sentence has keeps its label."""
        if not own:
            return self.categories
        labels = {str(aspect.category).casefold(): aspect.label for aspect in reversed(own)}
        return [replace(a, label=labels.get(str(a.category).casefold())) for a in self.categories]

    def _terms(self, text: str, own: list[Aspect]) -> list[Aspect]:
        """Every place where the text has a wanted term's words."""
        splitter = self.schema.tokenizer
        tokens = tokenize(text, own=splitter) if splitter else LazyTokens(text)
        words = tuple(words_of(tokens))
        if not any(term[0] in words for term in self.terms):
            return []
        spans = [
            (tokens[first].start, tokens[first + size - 1].end)
            for size in {len(term) for term in self.terms}
            for first in range(len(words) - size + 1)
            if words[first : first + size] in self.terms
        ]
        labels = {aspect.span: aspect.label for aspect in own}
        return [Aspect(span=span, label=labels.get(span)) for span in sorted(spans)]

    def _words(self, text: str) -> tuple[str, ...]:
        return tuple(token.word for token in tokenize(text, own=self.schema.tokenizer))
