"""Choosing what a model learns from, and what is held out."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from absa.data.lexicon import says_nothing
from absa.data.tasks import TASKS, Task
from absa.data.tokens import Token, Tokenizer
from absa.errors import InputError
from absa.readers.records import Aspect, Sentence


class Example(NamedTuple):
    """One row of a batch: a sentence with the categories to classify, or with a single term."""

    sentence: Sentence
    aspects: tuple[Aspect, ...]
    tokens: Sequence[Token]

    @property
    def speaks(self) -> bool:
        """Whether a category may be found in it, as none is in a blank or in "n/a"."""
        return len(self.tokens) > 0 and not says_nothing(self.sentence.text)


class SoftLabels(NamedTuple):
    """What a teacher says of one text, with A aspects and N tokens."""

    sentence: Sentence  # with the likeliest aspects and labels
    examples: list[Example]
    chances: np.ndarray  # [A, labels]
    finding: np.ndarray | None  # the probabilities of categories [C] or tags [N, 3], if it has any


def examples_of(
    sentence: Sentence, aspects: Sequence[Aspect], task: Task, tokenizer: Tokenizer | None = None
) -> list[Example]:
    return [Example(sentence, *row) for row in task.rows(sentence.text, aspects, tokenizer)]


def select(
    sentences: Sequence[Sentence],
    task: str,
    *,
    binary: bool = False,
    whole_sentences: bool = False,
    detection: bool = False,
    opinion_free: bool = False,
    known: Callable[[str], bool] = lambda category: True,
    tokenizer: Tokenizer | None = None,
) -> tuple[list[Example], Counter[str]]:
    """The examples that can be trained on or scored, and a count of the rest by reason.

    An aspect with an unwanted label is dropped alone, or with `whole_sentences` takes its sentence
    along. With `detection` a sentence stays even if no polarity is left: it still has categories.
    With `opinion_free`, so does a text that has no aspect at all.
    """
    task = TASKS[task]

    def objection(aspect: Aspect) -> str | None:
        if aspect.label is None:
            return "aspects without a label"
        if aspect.label == "conflict" or (binary and aspect.label == "neutral"):
            return f"aspects labelled {aspect.label}"
        if (category := task.category(aspect)) and not known(category):
            return "aspects of a category unseen in training"
        return None

    # SemEval 2014 lists its categories and terms apart; elsewhere each opinion may have both.
    joint = any(a.category and a.span for sentence in sentences for a in sentence.aspects)
    examples: list[Example] = []
    dropped: Counter[str] = Counter()
    for sentence in sentences:
        aspects = task.aspects(sentence)
        kept = [aspect for aspect in aspects if not objection(aspect)]
        dropped.update(filter(None, map(objection, aspects)))
        if joint:
            dropped[f"aspects without a {task}"] += len(sentence.aspects) - len(aspects)
        if opinion_free and not sentence.aspects and sentence.text.strip():
            examples += examples_of(sentence, (), task, tokenizer)
        elif not aspects:
            dropped[f"sentences without a {task}"] += 1
        elif whole_sentences and len(kept) < len(aspects):
            dropped["aspects in a sentence with a dropped one"] += len(kept)
        elif kept or detection:
            examples += examples_of(sentence, kept, task, tokenizer)
    return examples, +dropped


def hold_out(
    examples: Sequence[Example], fraction: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Split into train and dev by text, so that no sentence is on both sides.

    Only texts with something to score are drawn, so all models of a task get the same dev set.
    Sentences without an opinion, where there are any, are drawn apart and in the same share.
    """
    texts = sorted({example.sentence.text for example in examples if example.aspects})
    if len(texts) < 2:
        raise InputError("one training sentence is too few to hold some out; give dev data")
    count = min(max(round(len(texts) * fraction), 1), len(texts) - 1)
    held = set(random.Random(seed).sample(texts, count))
    free = sorted({e.sentence.text for e in examples if not e.sentence.aspects}.difference(texts))
    held.update(random.Random(seed).sample(free, round(len(free) * fraction)))
    train = [example for example in examples if example.sentence.text not in held]
    return train, [example for example in examples if example.sentence.text in held]


def hold_out_no_aspect(
    no_aspect: Sequence[Sentence], train: Sequence[Example], dev: Sequence[Example], seed: int
) -> tuple[list[Sentence], list[Sentence]]:
    """Split the sentences that gave no example in the same share, again by text."""
    kept, held = ({example.sentence.text for example in part} for part in (train, dev))
    free = sorted({sentence.text for sentence in no_aspect} - kept - held)
    held.update(random.Random(seed).sample(free, len(free) * len(held) // len(kept | held)))
    return [s for s in no_aspect if s.text not in held], [s for s in no_aspect if s.text in held]
