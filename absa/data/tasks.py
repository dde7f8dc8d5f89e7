"""The two tasks: classifying a sentence's categories, and classifying terms in its text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import ClassVar

from absa.data.tokens import Token, Tokenizer, tokenize
from absa.readers import records
from absa.readers.records import Aspect, Sentence, Span

# The most tokens that a model reads on either side of a term. Without a limit, a long text would
# cost its terms times its tokens.
CONTEXT = 500

Row = tuple[tuple[Aspect, ...], list[Token]]  # the aspects and the tokens of one row of a batch


class Task(str):
    """What a model classifies. A task is also its own name, so `task == "term"` holds."""

    name: ClassVar[records.Task]
    plural: ClassVar[str]  # for messages
    has_spans: ClassVar[bool]  # whether an aspect is a place in the text
    offsets: ClassVar[tuple[str, ...]]  # the columns that say where
    model: ClassVar[str]  # the default student
    remedy: ClassVar[str]  # for labels from which little is learnt

    def aspects(self, sentence: Sentence) -> list[Aspect]:
        """Those of the sentence's aspects that this task classifies."""
        return [aspect for aspect in sentence.aspects if aspect.suits(self.name)]

    def category(self, aspect: Aspect) -> str | None:
        """The category that a model must know in order to classify the aspect, if any."""
        return None if self.has_spans else aspect.category

    def locate(self, aspect: Aspect, text: str) -> tuple[str, Span | None]:
        """The aspect's name, and its offsets in `text` if it is a term."""
        raise NotImplementedError

    def rows(self, text: str, aspects: Sequence[Aspect], own: Tokenizer | None) -> Iterator[Row]:
        """The rows in which a model reads these aspects of `text`."""
        raise NotImplementedError


class Categories(Task):
    """A sentence is one row, with all of its categories."""

    name, plural, has_spans = "category", "aspect categories", False
    offsets, model, remedy = (), "m-can-2ro", "merge rare or overlapping categories"

    def locate(self, aspect: Aspect, text: str) -> tuple[str, Span | None]:
        return str(aspect.category), None

    def rows(self, text: str, aspects: Sequence[Aspect], own: Tokenizer | None) -> Iterator[Row]:
        yield tuple(aspects), tokenize(text, None, own)


class Terms(Task):
    """A sentence has a row for each term."""

    name, plural, has_spans = "term", "aspect terms", True
    offsets, model, remedy = ("start", "end"), "tnet-att", "check that the labels are consistent"

    def locate(self, aspect: Aspect, text: str) -> tuple[str, Span | None]:
        return text[slice(*aspect.span or ())], aspect.span

    def rows(self, text: str, aspects: Sequence[Aspect], own: Tokenizer | None) -> Iterator[Row]:
        # Tokens are split at the row's own term alone, so no other annotation can shape them.
        whole = tokenize(text, None, own) if len(text) > CONTEXT else []
        for aspect in aspects:
            if len(whole) > CONTEXT and aspect.span:
                yield (aspect,), _around(text, whole, aspect.span, own)
            else:
                yield (aspect,), tokenize(text, aspect.span, own)


def _around(text: str, whole: list[Token], term: Span, own: Tokenizer | None) -> list[Token]:
    """The term's tokens, with up to `CONTEXT` of the `whole` text's on either side."""
    first = bisect_right(whole, term[0], key=attrgetter("end"))
    after = bisect_left(whole, term[1], key=attrgetter("start"))
    inside = whole[first:after]
    if inside and (inside[0].start < term[0] or inside[-1].end > term[1]):  # it splits a token
        start, end = min(inside[0].start, term[0]), max(inside[-1].end, term[1])
        split = tokenize(text[start:end], (term[0] - start, term[1] - start), own)
        inside = [Token(word, start + a, start + b) for word, a, b in split]
    return whole[max(first - CONTEXT, 0) : first] + inside + whole[after : after + CONTEXT]


CATEGORY, TERM = Categories("category"), Terms("term")
TASKS: dict[str, Task] = {task: task for task in (CATEGORY, TERM)}
