"""Training steps as CUDA graphs: a step is one copy to the GPU and one replay.

A small model's step is over a hundred launches, each of which takes the host longer than the GPU.
"""

import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from absa.data.batches import Batch
from absa.data.buckets import Buckets, Sizes, StaticBatch, sizes_of
from absa.data.datasets import Dataset
from absa.inference.serving import is_built_in
from absa.io.files import log
from absa.models.layers import indexed, reading
from absa.training.optimiser import Optimiser
from absa.training.recorder import Recorder
from absa.training.steps import Steps

_SAMPLES = 64  # batches, which show how sizes vary
_MOST_GRAPHS = 32


def can_replay(module: nn.Module, optimiser: Optimiser) -> bool:
    """Whether padding changes nothing for the module, and no Python has to run in its steps."""
    if os.environ.get("ABSA_CUDA_GRAPHS") == "0":
        return False
    if not (optimiser.capturable and "takes_padding" in vars(type(module)) and is_built_in(module)):
        return False
    return all(w.dtype == torch.float32 and not w._backward_hooks for w in optimiser.parameters)


@dataclass
class _Shape:
    static: StaticBatch
    graph: torch.cuda.CUDAGraph | None = None


class Replayed(Steps):
    """The first batch of each padded shape is a plain step, which also warms up its kernels.

    The second is captured, and from then on replayed. Plain and replayed steps give the same bits,
    and the padding depends only on `data`, so it does not matter where a run is resumed.
    """

    def __init__(self, module: nn.Module, optimiser: Optimiser, data: Dataset, size: int) -> None:
        super().__init__(module, optimiser)
        random = np.random.default_rng(0)
        rows = (random.choice(len(data), min(size, len(data)), False) for _ in range(_SAMPLES))
        self._buckets = Buckets([indexed(module, data.batch(each)) for each in rows])
        self._highest_word = int(data.words.max())
        self._shapes: dict[tuple[Sizes, float], _Shape] = {}
        self._recorder = Recorder(self.device) if self.device.type == "cuda" else None

    def run(
        self, batch: Batch, penalty_weight: float, share: float = 1, processes: int = 1
    ) -> None:
        batch = indexed(self.network, batch)
        sizes = self._buckets.round_up(sizes_of(batch))
        shape = self._shapes.get((sizes, penalty_weight))
        if shape is None:
            shape = self._shapes[sizes, penalty_weight] = _Shape(
                StaticBatch(batch, sizes, self.device)
            )
        elif shape.graph is None and self._recorder and self._recorder.count < _MOST_GRAPHS:
            self._capture(self._recorder, shape, penalty_weight)
        shape.static.load(batch)
        if shape.graph is None:
            self._step(shape, penalty_weight)
        else:
            shape.graph.replay()

    def _step(self, shape: _Shape, penalty_weight: float) -> None:
        with reading(self.network, self._highest_word):
            super().run(shape.static.batch, penalty_weight)

    def _capture(self, recorder: Recorder, shape: _Shape, penalty_weight: float) -> None:
        try:
            shape.graph = recorder.record(lambda: self._step(shape, penalty_weight))
        except RuntimeError as error:
            reason = str(error.__context__ or error).partition("\n")[0]
            log.warning("training is slower, since a CUDA graph cannot hold it: %s", reason)
            self.network.zero_grad()
            self._recorder = None
            for each in self._shapes.values():
                each.graph = None
