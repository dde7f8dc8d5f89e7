"""Stock PyTorch's training step as CUDA graphs, which is the fastest that it can be made.

It gets every advantage: each batch is already on the GPU, and has a graph of its own shape. Its
LSTMs run over the padding, since packing reads the device. In reverse that is the wrong answer.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from absa.training.recorder import Recorder
from benchmarks.stock_categories import find_aspects
from benchmarks.training import StockSteps


class GraphedSteps(StockSteps):
    """On a CPU it runs the same steps one operator at a time."""

    def __init__(self, eager: StockSteps) -> None:
        model: Any = copy.deepcopy(eager.model)
        self.device = next(model.parameters()).device
        batches = [b._replace(lengths=b.lengths.to(self.device)) for b in eager.batches]
        super().__init__(model, batches, eager.settings)
        for group in self.optimiser.param_groups:
            group["capturable"] = self.device.type == "cuda"
        for module in model.modules():
            if isinstance(module, torch.nn.LSTM):
                module.flatten_parameters()

        model.packed = False
        if hasattr(model, "find_aspects"):  # which reads the device
            model.find_aspects = {b.labels: find_aspects(b.labels) for b in batches}.__getitem__
        self.recorder = Recorder(self.device) if self.device.type == "cuda" else None
        self.replays: dict[int, Callable[[], None]] = {}

    def __call__(self, index: int) -> Any:
        if index not in self.replays:
            step = partial(self._step, index)
            step()  # which loads its kernels
            self.replays[index] = self.recorder.record(step).replay if self.recorder else step
        self.replays[index]()

    def _step(self, index: int) -> None:
        with self.device:  # so that no index is made on the host
            super().__call__(index)
