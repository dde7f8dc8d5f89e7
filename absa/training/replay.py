"""Training steps as CUDA graphs: a step is one copy to the GPU and one replay.

A small model's step is over a hundred launches, each of which takes the host longer than the GPU.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from absa.data.batches import Batch
from absa.data.datasets import Dataset
from absa.data.frames import Frame, Ladder, Sizes, sizes_of
from absa.inference.serving import is_built_in
from absa.io.files import log
from absa.models.layers import indexed
from absa.training.optimiser import Optimiser
from absa.training.steps import Steps

_SAMPLES = 64  # batches, which show how sizes vary
_MOST_GRAPHS = 32


def can_replay(module: nn.Module, optimiser: Optimiser) -> bool:
    """Whether padding changes nothing for the module, and no Python has to run in its steps."""
    hooked = any(weight._backward_hooks for weight in optimiser.parameters)
    return (
        optimiser.capturable
        and "takes_padding" in vars(type(module))
        and is_built_in(module)
        and not hooked
    )


@dataclass
class _Shape:
    frame: Frame
    replay: Callable[[], None] | None = None


class Replayed(Steps):
    """The first batch of each padded shape is a plain step, which also warms up its kernels.

    The second is captured, and from then on replayed. Plain and replayed steps give the same bits,
    and the padding depends only on `data`. So a run that is resumed matches an unbroken one.
    """

    def __init__(self, module: nn.Module, optimiser: Optimiser, data: Dataset, size: int) -> None:
        super().__init__(module, optimiser)
        random = np.random.default_rng(0)
        rows = (random.choice(len(data), min(size, len(data)), False) for _ in range(_SAMPLES))
        self._ladder = Ladder([indexed(module, data.batch(each)) for each in rows])
        self._shapes: dict[tuple[Sizes, float], _Shape] = {}
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._capturing = self.device.type == "cuda"

    def run(
        self, batch: Batch, penalty_weight: float, share: float = 1, processes: int = 1
    ) -> None:
        batch = indexed(self.network, batch)
        sizes = self._ladder.round_up(sizes_of(batch))
        shape = self._shapes.get((sizes, penalty_weight))
        if shape is None:
            shape = self._shapes[sizes, penalty_weight] = _Shape(Frame(batch, sizes, self.device))
        elif shape.replay is None and self._capturing and len(self._graphs) < _MOST_GRAPHS:
            shape.replay = self._capture(shape.frame.batch, penalty_weight)
        shape.frame.load(batch)
        if shape.replay:
            shape.replay()
        else:
            super().run(shape.frame.batch, penalty_weight)

    def _capture(self, batch: Batch, penalty_weight: float) -> Callable[[], None] | None:
        """Records a step without running it."""
        graph, random = torch.cuda.CUDAGraph(), torch.cuda.get_rng_state(self.device)
        # No graph leaves a result in its own memory, so all can share it.
        pool = self._graphs[0].pool() if self._graphs else None
        with torch.cuda.device(self.device), torch.cuda.stream(torch.cuda.Stream()):
            try:
                # Not `torch.cuda.graph`, which waits for the GPU and empties the allocator's cache.
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    super().run(batch, penalty_weight)
                finally:
                    graph.capture_end()
            except RuntimeError as error:
                reason = str(error.__context__ or error).partition("\n")[0]
                log.warning("training is slower, since a CUDA graph cannot hold it: %s", reason)
                self._capturing = False
                self.network.zero_grad()
                _restore_generator(self.device, random)
                return None
        self._graphs.append(graph)
        return graph.replay


def _restore_generator(device: torch.device, state: torch.Tensor) -> None:
    """A failed capture leaves the generator's state marked as capturing, so it gets a new one."""
    fresh = torch.Generator(device)
    fresh.set_state(state)
    torch.cuda.default_generators[torch.cuda.current_device()].graphsafe_set_state(fresh)
