"""Shares of reviews that allow for a model's mistakes. docs/shares.md explains the method."""

from typing import NamedTuple

import numpy as np

from absa.evaluation.audit import Moments


class Share(NamedTuple):
    """A share of some reviews, and its 95% interval if the model's error is known."""

    value: float
    interval: tuple[float, float] | None = None

    @property
    def most(self) -> float:
        return self.interval[1] if self.interval else self.value


def corrected(held: Moments, mean: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Prediction-powered shares from the `mean` chance of `count` reviews, and their variances.

    A variance is given as the number of labelled reviews that alone would have it.
    """
    spread, shared = held.ff - held.f**2, held.yf - held.y * held.f
    weight = (shared / (spread + 1e-9)).clip(0, 1)
    explained = (weight * shared / (held.y * (1 - held.y) + 1e-9)).clip(0, 0.9)
    value = (held.y + weight * (mean - held.f)).clip(0, 1)
    return value, 1 / ((1 - explained) / held.count + explained / count)


def wilson(value: np.ndarray, count: np.ndarray) -> np.ndarray:
    z = 1.96**2 / count
    margin = np.sqrt(z * value * (1 - value) + z * z / 4)
    return np.stack([value + z / 2 - margin, value + z / 2 + margin]) / (1 + z)
