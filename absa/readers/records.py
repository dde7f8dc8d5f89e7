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
    """What an opinion is about: a `category`, the term at `text[span[0]:span[1]]`, or both."""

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
        return (self.category if task == "category" else self.span) is not None


@dataclass(frozen=True)
class Sentence:
    """A text and its aspects. `overlapping` is the data's own flag, where it has one."""

    text: str
    aspects: Sequence[Aspect] = ()
    _: KW_ONLY
    id: str | None = None
    overlapping: bool | None = None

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
        names = [aspect.category.casefold() for aspect in self.aspects if aspect.category]
        spans = [aspect.span for aspect in self.aspects if aspect.category and aspect.span]
        return len(set(names)) < len(names) or len(set(spans)) < len(spans)
