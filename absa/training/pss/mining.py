"""What PSS reads from a model: Algorithm 1, lines 8 to 23 (Tang et al. 2019)."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from absa.data.datasets import TermDataset, starts_of
from absa.distributed.torchrun import gathered, share_of
from absa.evaluation.scoring import infer
from absa.models.output import penalty_of
from absa.settings import Settings
from absa.training.pss.saliency import influences


class Mined(NamedTuple):
    """A word that swayed a model, and whether the answer was then right."""

    row: int
    position: int
    round: int
    entropy: float
    active: bool


def flags(data: TermDataset, words: Iterable[Mined]) -> np.ndarray:
    """True for each of the data's tokens that is among `words`."""
    found = np.zeros(len(data.words), bool)
    found[[data.starts[word.row] + word.position for word in words]] = True
    return found


def hide(data: TermDataset, words: Sequence[Mined], settings: Settings) -> TermDataset:
    return data.hiding(flags(data, words), attendable=settings.hide == "token")


def mine(
    module: nn.Module, data: TermDataset, earlier: Sequence[Mined], round: int, settings: Settings
) -> list[Mined]:
    """With `earlier` words hidden, each example's most influential word, if influence is focused.

    Under torchrun, each process reads a run of the examples, and all get every word.
    """
    start, stop, _ = share_of(len(data)).indices(len(data))
    whole = stop - start == len(data)
    share = data if whole else TermDataset(data.examples[start:stop], data.schema)
    hidden = [word._replace(row=word.row - start) for word in earlier if start <= word.row < stop]
    found = _pick(module, share, hidden, round, settings) if len(share) else ()
    return gathered(word._replace(row=word.row + start) for word in found)


def _pick(
    module: nn.Module, data: TermDataset, earlier: Sequence[Mined], round: int, settings: Settings
) -> Iterator[Mined]:
    weights, correct = [], []
    for shares, right in influences(module, hide(data, earlier, settings), settings.saliency):
        weights.append(shares.cpu().double().numpy())
        correct += right.tolist()
    splits = starts_of(data.lengths)[1:]
    rows = np.split(np.concatenate(weights), splits)
    candidates = np.split(~(data.in_term | flags(data, earlier)), splits)
    for row, (alpha, open) in enumerate(zip(rows, candidates, strict=True)):
        attended = alpha[alpha > 0]
        entropy = abs(float(attended @ np.log2(attended)))
        # The last word must stay: with it hidden, nothing would be left to attend.
        if entropy < settings.entropy_threshold and open.sum() > 1 and alpha[open].any():
            position = int(np.where(open, alpha, -1).argmax())
            yield Mined(row, position, round, entropy, correct[row])


def supervise(data: TermDataset, words: Sequence[Mined], settings: Settings) -> TermDataset:
    """The unhidden data, asking that active words share attention and misleading ones get none."""
    active = flags(data, (word for word in words if word.active))
    misleading = flags(data, (word for word in words if not word.active))
    targets = active.astype(np.float32)
    if settings.active_target == "share":
        targets /= np.repeat(np.add.reduceat(targets, data.starts).clip(min=1), data.lengths)
    used = {"as": active | misleading, "as-active": active, "as-misleading": misleading}
    return data.supervising(targets, used[str(settings.pss)])


def distance(module: nn.Module, supervised: TermDataset) -> float:
    """The mean over examples of the squared distance between attention and its targets."""
    penalties = (penalty_of(output, batch) for batch, output in infer(module, supervised))
    return sum(float(each.sum()) for each in penalties if each is not None) / len(supervised)


def describe(word: Mined, data: TermDataset) -> dict[str, Any]:
    """A line of mined.jsonl."""
    sentence, (aspect,), tokens = data.examples[word.row]
    token = tokens[word.position]
    return {
        "id": sentence.id,
        "sentence": sentence.text,
        "aspect": sentence.text[slice(*aspect.span or ())],
        "span": list(aspect.span or ()),
        "round": word.round,
        "word": token.word,
        "word_span": [token.start, token.end],
        "entropy": word.entropy,
        "effect": "active" if word.active else "misleading",
    }
