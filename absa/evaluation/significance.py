"""Paired bootstrap significance between two runs (Koehn 2004)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from absa.errors import InputError
from absa.evaluation.metrics import label_ids, scores
from absa.inference.saving import PREDICTIONS, load_predictions
from absa.io.files import PathLike
from absa.settings import COUNT, NATURAL

SAMPLES = 1000


def compare(a: PathLike, b: PathLike, *, samples: int = SAMPLES, seed: int = 0) -> dict[str, Any]:
    """Whether run `b` beats run `a` on the test set that they share.

    Whole sentences are resampled, since the aspects of one are not independent. For each metric the
    result has both scores, `difference` (b - a), its 95% `interval`, and the one-sided `p_value`.
    """
    COUNT.check("samples", samples)
    NATURAL.check("seed", seed)
    (asked, first), (others, second) = _answers(Path(a)), _answers(Path(b))
    if asked != others:
        raise InputError(
            f"{a} and {b} were not scored on the same aspects and gold labels "
            f"({len(asked)} and {len(others)} aspects)"
        )
    rows = zip(asked, first, second, strict=True)
    return bootstrap([(text, gold, *said) for (text, *_, gold), *said in rows], samples, seed)


def bootstrap(
    rows: Sequence[Sequence[str]], samples: int = SAMPLES, seed: int = 0
) -> dict[str, Any]:
    """`compare` on a row for each aspect: its sentence, its gold label and the two answers."""
    texts, *columns = zip(*rows, strict=True)
    (gold, *runs), labels = label_ids(*columns)
    (sentence_of,), sentences = label_ids(texts)

    generator = np.random.default_rng(seed)
    resampled = []
    for _ in range(samples):
        times = np.bincount(generator.integers(sentences, size=sentences), minlength=sentences)
        resampled.append([scores(gold, run, labels, times[sentence_of]) for run in runs])

    result: dict[str, Any] = {"aspects": len(texts), "sentences": sentences, "samples": samples}
    of_a, of_b = (scores(gold, run, labels) for run in runs)
    for metric in of_a:
        differences = np.array([after[metric] - before[metric] for before, after in resampled])
        result[metric] = {
            "a": of_a[metric],
            "b": of_b[metric],
            "difference": of_b[metric] - of_a[metric],
            "interval": np.quantile(differences, [0.025, 0.975]).tolist(),
            "p_value": (1 + int((differences <= 0).sum())) / (1 + samples),
        }
    return result


def _answers(path: Path) -> tuple[list[tuple[str, ...]], list[str]]:
    """What was asked, ending with the gold label, and what was answered."""
    rows = load_predictions(path)
    if not rows:
        raise InputError(f"{path / PREDICTIONS} is empty")
    try:
        items = [tuple(str(row[key]) for key in ("text", "aspect", "span", "gold")) for row in rows]
        return items, [str(row["label"]) for row in rows]
    except KeyError as error:
        raise InputError(f"{path / PREDICTIONS} has a line without {error}") from None
