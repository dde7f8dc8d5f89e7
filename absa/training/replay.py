"""Training steps as CUDA graphs: a step is one copy to the GPU and one replay.

A small model's step is over a hundred launches, each of which takes the host longer than the GPU.
"""

import os
from typing import Any

import numpy as np
import torch
from torch import nn

from absa.data.batches import Batch
from absa.data.buckets import Buckets, Sizes, StaticBatch, sizes_of
from absa.data.datasets import Dataset
from absa.io.files import log
from absa.models.layers import WordModel
from absa.training.optimiser import Optimiser
from absa.training.recorder import Recorder
from absa.training.steps import Steps, takes_padding

_SAMPLES = 64  # batches, which show how sizes vary
_MOST_GRAPHS = 32

_Shape = tuple[Sizes, float]  # a graph is for these sizes and this weight of the penalty


def can_replay(module: nn.Module, optimiser: Optimiser) -> bool:
    """Whether padding changes nothing for the module, and no Python has to run in its steps."""
    if os.environ.get("ABSA_CUDA_GRAPHS") == "0":
        return False
    if not (optimiser.capturable and takes_padding(module)):
        return False
    return all(w.dtype == torch.float32 and not w._backward_hooks for w in optimiser.parameters)


class Replayed(Steps):
    """The first batch of each padded shape is a plain step, which also warms up its kernels.

    The second is captured, and from then on replayed. Plain and replayed steps give the same bits,
    and the padding depends only on `data`, so it does not matter where a run is resumed.
    """

    network: WordModel

    def __init__(self, module: Any, optimiser: Optimiser, data: Dataset, size: int) -> None:
        super().__init__(module, optimiser)
        random = np.random.default_rng(0)
        rows = (random.choice(len(data), min(size, len(data)), False) for _ in range(_SAMPLES))
        self._buckets = Buckets([module.indexed(data.batch(each)) for each in rows])
        self._only_trained = int(data.words.max()) < module.words.trained
        self._shapes: dict[_Shape, StaticBatch] = {}
        self._graphs: dict[_Shape, torch.cuda.CUDAGraph] = {}
        self._recorder = Recorder(self.device) if self.device.type == "cuda" else None

    def run(self, batch: Batch, penalty_weight: float, share: float = 1) -> None:
        batch = self.network.indexed(batch)
        shape = self._buckets.round_up(sizes_of(batch)), penalty_weight
        if shape not in self._shapes:
            self._shapes[shape] = StaticBatch(batch, shape[0], self.device)
        elif shape not in self._graphs and self._recorder and len(self._graphs) < _MOST_GRAPHS:
            self._capture(self._recorder, shape)
        self._shapes[shape].load(batch)
        if shape in self._graphs:
            self._graphs[shape].replay()
        else:
            self._step(shape)

    def _step(self, shape: _Shape) -> None:
        try:
            self.network.words.only_trained = self._only_trained
            super().run(self._shapes[shape].batch, penalty_weight=shape[1])
        finally:
            self.network.words.only_trained = False

    def _capture(self, recorder: Recorder, shape: _Shape) -> None:
        try:
            self._graphs[shape] = recorder.record(lambda: self._step(shape))
        except RuntimeError as error:
            reason = str(error.__context__ or error).partition("\n")[0]
            log.warning("training is slower, since a CUDA graph cannot hold it: %s", reason)
            self.network.zero_grad()
            self._recorder, self._graphs = None, {}
