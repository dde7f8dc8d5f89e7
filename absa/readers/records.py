"""The records that every reader returns."""

import operator
import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from absa.errors import InputError

Task = Literal["category", "term"]
Span = tuple[int, int]

MAX_TEXT = 100_000  # characters; three times what a spreadsheet's cell holds
MAX_ASPECTS = 1_000


def check_length(characters: int) -> None:
    if characters > MAX_TEXT:
        raise InputError(f"the text is over the limit of {MAX_TEXT:,} characters")


def quoted(value: object, limit: int = 60) -> str:
    """The start of a value for a message, with control characters escaped."""
    if isinstance(value, str):
        return repr(value if len(value) <= limit else value[:limit] + "...")
    return reprlib.repr(value)


@dataclass(frozen=True, kw_only=True)
class Aspect:
    """What an opinion is about: a category, a term of the text, or both.

    Args:
        category: A name from a fixed set, such as "service".
        span: The term's character offsets, so that it is `text[span[0]:span[1]]`.
        label: The polarity, such as "positive", or None if it is to be predicted.

    Raises:
        InputError: There is neither a category nor a span, or a field has the wrong type.

    Example:
        >>> Aspect(category="ambience", span=(7, 12), label="positive").suits("term")
        True
    """

    category: str | None = None
    span: Span | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if self.category is None and self.span is None:
            raise InputError("an aspect needs a category or a span")
        for name, value in (("category", self.category), ("label", self.label)):
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise InputError(f"an aspect's {name} must be a non-empty string, not {value!r}")
        if self.span is not None:
            try:
                start, end = map(operator.index, self.span)
            except (TypeError, ValueError):
                raise InputError(f"a span is two character offsets, not {self.span!r}") from None
            object.__setattr__(self, "span", (start, end))

    def suits(self, task: Task) -> bool:
        """Whether a model of this task, "category" or "term", can classify the aspect."""
        return (self.category if task == "category" else self.span) is not None


@dataclass(frozen=True)
class Sentence:
    """A text and its aspects: the one record that every file format yields.

    Args:
        text: A sentence or a whole review, of at most 100,000 characters.
        aspects: At most 1,000 `Aspect` records, kept as a tuple.
        id: The name that predictions give the sentence.
        overlapping: The data's own flag for whether the aspects share words, if it has one.
        chosen: Whether it was picked for labelling, and not drawn at random. It then teaches a
            model, but does not measure its error.

    Raises:
        InputError: A limit is passed, a field has the wrong type, or a span covers no word.

    Example:
        >>> sentence = Sentence("Lovely patio", [Aspect(span=(7, 12), label="positive")], id="1")
        >>> sentence.text[slice(*sentence.aspects[0].span)]
        'patio'
    """

    text: str
    aspects: Sequence[Aspect] = ()
    _: KW_ONLY
    id: str | None = None
    overlapping: bool | None = None
    chosen: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"a sentence's text must be a string, not {self.text!r}")
        check_length(len(self.text))
        if self.id is not None and not isinstance(self.id, str):
            object.__setattr__(self, "id", str(self.id))
        if not isinstance(self.aspects, tuple):
            object.__setattr__(self, "aspects", tuple(self.aspects))
        if len(self.aspects) > MAX_ASPECTS:
            raise InputError(f"{quoted(self.text)} is over the limit of {MAX_ASPECTS:,} aspects")
        for aspect in self.aspects:
            if not isinstance(aspect, Aspect):
                raise InputError(f"a sentence's aspects must be absa.Aspect records: {aspect!r}")
            if aspect.span is not None:
                start, end = aspect.span
                if not (0 <= start < end <= len(self.text) and self.text[start:end].strip()):
                    text = quoted(self.text)
                    raise InputError(f"the span {start}:{end} covers no word of {text}")

    @property
    def overlaps(self) -> bool:
        """The flag, or without one, whether two category opinions share a category or a span."""
        if self.overlapping is not None:
            return self.overlapping
        if len(self.aspects) < 2:
            return False
        names = [aspect.category.casefold() for aspect in self.aspects if aspect.category]
        spans = [aspect.span for aspect in self.aspects if aspect.category and aspect.span]
        return len(set(names)) < len(names) or len(set(spans)) < len(spans)
