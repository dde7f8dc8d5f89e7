"""The words that PSS mined, round by round: its paper's Table 2."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from absa.io.escaping import visible
from absa.readers.records import Span

Role = Literal["plain", "term", "hidden", "active", "misleading"]
EFFECTS = ("active", "misleading")


class Round(NamedTuple):
    """A sentence as one round saw it: earlier words hidden, and the one that it mined."""

    number: int
    entropy: float
    effect: str
    parts: list[tuple[str, Role]]


class Mined(NamedTuple):
    counts: dict[int, Counter[str]]  # of each effect, by round
    commonest: dict[str, list[tuple[str, int]]]  # by effect
    examples: list[tuple[str, list[Round]]]  # each with its term


def summarise(words: Iterable[dict[str, Any]], first: Collection[str], limit: int) -> Mined:
    """From the lines of mined.jsonl. Examples whose text is in `first` come first."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    by_effect: dict[str, Counter[str]] = {effect: Counter() for effect in EFFECTS}
    examples: list[list[dict[str, Any]]] = []
    for word in words:
        counts[word["round"]][word["effect"]] += 1
        by_effect[word["effect"]][visible(word["word"])] += 1
        if not (examples and _follows(word, examples[-1][-1])):
            examples.append([])
        examples[-1].append(word)
    examples.sort(key=lambda own: own[0]["sentence"] not in first)
    return Mined(
        dict(sorted(counts.items())),
        {effect: found.most_common(12) for effect, found in by_effect.items()},
        [(visible(own[0]["aspect"]), _rounds(own)) for own in examples[:limit]],
    )


def _follows(word: dict[str, Any], last: dict[str, Any]) -> bool:
    same = all(word[key] == last[key] for key in ("id", "sentence", "span"))
    return same and word["round"] > last["round"]


def _rounds(words: list[dict[str, Any]]) -> list[Round]:
    text, rounds = words[0]["sentence"], []
    roles: dict[Span, Role] = {tuple(words[0]["span"]): "term"}
    for word in words:
        span = tuple(word["word_span"])
        roles[span] = word["effect"]
        cuts = sorted({0, len(text)}.union(*roles))
        parts = [(visible(text[a:b]), roles.get((a, b), "plain")) for a, b in pairwise(cuts)]
        rounds.append(Round(int(word["round"]), float(word["entropy"]), word["effect"], parts))
        roles[span] = "hidden"
    return rounds
