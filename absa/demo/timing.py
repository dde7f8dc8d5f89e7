"""One training step of the paper-sized M-CAN-2Ro, ours against stock PyTorch."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

from absa.data.batches import CategoryBatch
from absa.demo import PAPER, stock
from absa.models.can import CAN
from absa.readers.records import Sentence
from absa.training.optimiser import optimising
from absa.training.run import build
from absa.training.steps import Steps

PASSES = 3


def time_steps(sentences: Sequence[Sentence]) -> dict[str, float]:
    """Seconds per step for "ours", "padded" and "packed", on the same batches and weights.

    Each is the median of several passes, taken in turns after one pass to warm up.
    """
    classifier = build(PAPER, sentences, recipe="paper")
    module, settings = classifier.module, classifier.config.settings
    assert isinstance(module, CAN)
    batches = [b for b in classifier.batches(sentences, seed=0) if isinstance(b, CategoryBatch)]
    padded = [stock.pad(batch) for batch in batches]

    with optimising(module, settings) as ours:
        runs: dict[str, tuple[Callable[..., Any], Sequence[Any]]] = {
            "ours": (Steps(module, ours).run, batches)
        }
        for name in ("padded", "packed"):
            peer = stock.StockCAN(module, packed=name == "packed")
            optimiser = stock.optimiser(peer, settings.learning_rate)
            runs[name] = partial(stock.step, peer, optimiser=optimiser), padded

        seconds: dict[str, list[float]] = {name: [] for name in runs}
        for _ in range(PASSES + 1):
            for name, (train, inputs) in runs.items():
                start = time.perf_counter()
                for batch in inputs:
                    train(batch, penalty_weight=settings.penalty_weight)
                seconds[name].append((time.perf_counter() - start) / len(inputs))
    return {name: median(times[1:]) for name, times in seconds.items()}
