"""The paired bootstrap between two runs (Koehn 2004), and intervals over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from absa.evaluation.metrics import label_ids, scores

SAMPLES = 1000


def bootstrap(
    rows: Sequence[Sequence[str]], samples: int = SAMPLES, seed: int = 0
) -> dict[str, Any]:
    """Compares two runs from a row for each aspect: its sentence, gold label and two answers."""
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


def ratio_interval(above: np.ndarray, below: np.ndarray) -> list[float]:
    """The bootstrap's 95% interval for a ratio of two sums, given each sentence's terms."""
    kinds, counts = np.unique(np.stack([above, below], 1), axis=0, return_counts=True)
    times = np.random.default_rng(0).multinomial(len(above), counts / len(above), SAMPLES)
    top, bottom = (times @ kinds).T
    return np.quantile(top[bottom > 0] / bottom[bottom > 0], [0.025, 0.975]).tolist()


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for `count` out of a `total` above 0."""
    from scipy.stats import binomtest

    return binomtest(count, total).proportion_ci(method="wilson")


def interval(sample: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval for the mean of two values or more."""
    from scipy.special import stdtrit

    margin = stdtrit(len(sample) - 1, 0.975) * np.std(sample, ddof=1) / np.sqrt(len(sample))
    return float(np.mean(sample) - margin), float(np.mean(sample) + margin)
