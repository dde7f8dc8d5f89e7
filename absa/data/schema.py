"""The words, categories and labels that a model knows."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from absa.data import tokens
from absa.data.examples import Example
from absa.data.pretrained import Pretrained
from absa.data.tasks import Task
from absa.data.tokens import Tokenizer
from absa.data.vectors import read_vectors
from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.files import PathLike, log
from absa.readers.records import Sentence
from absa.settings import Settings

UNKNOWN = 0  # the id of unknown and hidden words; its vector is zero and stays so
MASK = 1  # the id of the attendable stand-in for a hidden word
_RESERVED = ("<unk>", "<mask>")
_OWN = "own-"
_STOP = re.compile(r"\w{3}\W?[.!?؟।]+\s+\w|[。！？]\w|\n\w")  # between two sentences
_PROBE = "It wasn't bad, but $12.50 for take-out?"


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The words, categories and labels that a model knows. Each tuple is indexed by id.

    Attributes:
        labels: The polarities, in the order of a model's logits.
        categories: The categories; a term model has none.
        seen: How many of `words` are from training. The rest come from the vector file alone.
        words: The vocabulary. Id 0 stands for every unknown word, and id 1 for a masked one. A word
            that only one training sentence holds is unknown, unless the vector file has it.
        tokenizer: The function that splits text, or None for the built-in one.
        text_length: The mean number of characters in a training text, if it is known.
        text_sentences: Roughly the mean number of sentences in one, if it is known.
        encoder: The pretrained encoder that reads the text in place of word vectors, if any.
        candidates: Every training word, the commonest first, to look up in a vector file. These
            are never saved or pickled.

    Example:
        >>> schema = absa.build("mn", reviews).schema
        >>> schema.labels, schema.word_ids(["soup", "unheard-of"])
        (('negative', 'positive'), [3, 0])
    """

    labels: tuple[str, ...]
    categories: tuple[str, ...]
    seen: int
    words: tuple[str, ...]
    tokenizer: Tokenizer | None = field(default=None, compare=False)  # None: the built-in one
    text_length: float | None = None
    text_sentences: float | None = None
    encoder: Pretrained | None = field(default=None, compare=False, repr=False)
    candidates: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"candidates": ()}

    @property
    def tokenizer_name(self) -> str:
        """What a saved model records: no code, but for one's own a digest of how it splits."""
        if self.tokenizer is None:
            return tokens.NAME
        known = self.words[len(_RESERVED) : self.seen][:200]
        probes = (" ".join(known), "".join(known[:40]), _PROBE)
        split = [tokens.words(probe, self.tokenizer) for probe in probes]
        return _OWN + hashlib.sha256(json.dumps(split).encode()).hexdigest()[:16]

    def with_tokenizer(self, name: str, tokenizer: Tokenizer | None) -> "Schema":
        """This schema with `tokenizer`, if that is the one that was saved as `name`."""
        if name != tokens.NAME and not name.startswith(_OWN):
            raise InputError(f"unknown tokenizer {name!r}; upgrade absa-kernels")
        if tokenizer is None and name != tokens.NAME:
            raise InputError(
                "it was trained with a tokenizer of your own; "
                "open it from Python, and pass that as tokenizer= to from_pretrained"
            )
        if tokenizer is not None and name == tokens.NAME:
            raise InputError("it was trained with the built-in tokenizer; leave out tokenizer=")
        schema = replace(self, tokenizer=tokenizer)
        if schema.tokenizer_name != name:
            raise InputError("the tokenizer splits text differently from the one used in training")
        return schema

    def word_ids(self, words: Iterable[str]) -> list[int]:
        return list(map(self._words.get, words, repeat(UNKNOWN)))

    def knows(self, category: str | None) -> bool:
        """Whether a model can classify an aspect that has this category, or none."""
        return category is None or self.category_id(category) is not None

    def category_id(self, name: str) -> int | None:
        return self._categories.get(name.casefold())

    @cached_property
    def _words(self) -> dict[str, int]:
        """A text that says "<mask>" does not get the reserved id."""
        return {word: i for i, word in enumerate(self.words) if word not in _RESERVED}

    @cached_property
    def _categories(self) -> dict[str, int]:
        return {name.casefold(): i for i, name in enumerate(self.categories)}


def name_words(category: str) -> list[str]:
    """The words in a name such as FOOD#STYLE_OPTIONS."""
    return [word for word in tokens.words(category.replace("_", " ")) if word[0].isalnum()]


def collect_schema(
    train: Sequence[Example],
    dev: Sequence[Example],
    task: Task,
    tokenizer: Tokenizer | None = None,
    no_aspect: Sequence[Sentence] = (),
) -> Schema:
    """Words come from `train` and its `no_aspect` sentences, so that dev meets new words too."""
    examples = [*train, *dev]
    labels = sorted({str(aspect.label) for example in examples for aspect in example.aspects})
    if len(labels) < 2:
        raise InputError(f"training needs two labels or more, and the data has only {labels}")
    mentions = [task.category(a) for example in examples for a in example.sentence.aspects]
    spellings = {name.casefold(): name for name in reversed(mentions) if name}
    names = sorted(spellings.values())
    held = [(example.sentence.text, tokens.words_of(example.tokens)) for example in train]
    held += [(sentence.text, tokens.words(sentence.text, tokenizer)) for sentence in no_aspect]
    named = [word for name in names for word in name_words(name)]
    counts = Counter([*(word for _, own in held for word in own), *named])
    words = _vocabulary([*tokens.shared(held), *named])
    texts = {example.sentence.text.strip() for example in examples}
    return Schema(
        labels=tuple(labels),
        categories=tuple(names),
        seen=len(words),
        words=words,
        tokenizer=tokenizer,
        text_length=round(sum(len(e.sentence.text) for e in examples) / len(examples), 1),
        text_sentences=round(1 + sum(map(len, map(_STOP.findall, texts))) / len(texts), 2),
        candidates=tuple(word for word, _ in counts.most_common()),
    )


def _vocabulary(words: Iterable[str]) -> tuple[str, ...]:
    return *_RESERVED, *sorted(set(words).difference(_RESERVED))


class Start(NamedTuple):
    """What a model begins from."""

    schema: Schema  # with all the words that it can read
    table: Tensor  # [words, D] their vectors
    pretrained: Tensor  # [seen, D] those that a file gave, or zeros; no columns without one
    width: int  # of the vectors, or of the pretrained encoder that stands in for them


def initial_vectors(
    schema: Schema, settings: Settings, path: PathLike | None, progress: bool
) -> Start:
    """A vector for every word, and the schema grown by the vector file's words.

    Those are the rare training words that the file has, and its first `keep_vectors`.
    """
    wanted = {*schema.words, *schema.candidates}.difference(_RESERVED)
    keep = settings.keep_vectors
    pretrained = {} if path is None else read_vectors(path, wanted, keep, progress=progress)
    for word in _RESERVED:
        pretrained.pop(word, None)
    found, needed = len(wanted & pretrained.keys()), len(wanted)
    if path is not None and found < needed / 2:
        log.warning(f"{visible(path)} has vectors for only {found} of the {needed} training words")
    if supplied := pretrained.keys() & schema.candidates:
        seen = _vocabulary([*schema.words, *supplied])
        schema = replace(schema, words=seen, seen=len(seen))
    words = tuple(dict.fromkeys([*schema.words, *pretrained]))
    width = len(next(iter(pretrained.values()))) if pretrained else settings.embedding_size
    vectors = np.zeros((len(words), width), np.float32)
    for row, word in enumerate(words):
        vectors[row] = pretrained.get(word, 0)
    given = torch.from_numpy(vectors[: schema.seen, : 0 if path is None else width].copy())
    drawn = np.random.default_rng(settings.seed).uniform(-0.25, 0.25, (schema.seen, width))
    unsupplied = [row for row in range(MASK, schema.seen) if words[row] not in pretrained]
    vectors[unsupplied] = drawn[unsupplied]
    return Start(replace(schema, words=words), torch.from_numpy(vectors), given, width)
