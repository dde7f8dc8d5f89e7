"""What a file of reviews holds, and what training would make of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from absa.data.examples import select
from absa.data.tokens import words
from absa.readers.reader import Reader
from absa.readers.records import Sentence, Task


def describe(reader: Reader, *, binary: bool, whole_sentences: bool) -> dict[str, Any]:
    """The counts for the reader's task, or without one, for the kind of aspect that it has."""
    sentences = reader.grouped()
    task = reader.task or _task_of(sentences)
    own = [replace(s, aspects=[a for a in s.aspects if a.suits(task)]) for s in sentences]
    aspects = [aspect for sentence in own for aspect in sentence.aspects]
    several = [sentence for sentence in own if len(sentence.aspects) > 1]
    overlapping = sum(sentence.overlaps for sentence in several)
    names = [aspect.category for aspect in aspects if aspect.category and task == "category"]
    spellings = {name.casefold(): name for name in reversed(names)}
    lengths = np.array([len(words(sentence.text)) for sentence in sentences])
    examples, dropped = select(sentences, task, binary=binary, whole_sentences=whole_sentences)
    return {
        "read_as": reader.layout,
        "task": task,
        "sentences": len(sentences),
        "aspects": len(aspects),
        "labels": dict(Counter(a.label for a in aspects if a.label).most_common()),
        "categories": dict(Counter(spellings[name.casefold()] for name in names).most_common()),
        "lengths": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "no_aspect": sum(not sentence.aspects for sentence in own),
        "single_aspect": sum(len(sentence.aspects) == 1 for sentence in own),
        "overlapping": overlapping,
        "non_overlapping": len(several) - overlapping,
        "kept": sum(len(example.aspects) for example in examples),
        "dropped": dict(dropped),
        "notes": reader.notes,
        **({"bad_rows": reader.bad_rows} if reader.skip_bad_rows else {}),
    }


def _task_of(sentences: Sequence[Sentence]) -> Task:
    aspects = [aspect for sentence in sentences for aspect in sentence.aspects]
    return "term" if aspects and not any(aspect.category for aspect in aspects) else "category"
