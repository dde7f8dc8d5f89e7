"""Whole steps: of the papers' models in `absa train`, and of other models after `convert`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from absa_kernels.diagnostics.timings.workload import Workload
from benchmarks import training
from benchmarks.device import models
from benchmarks.device.graphed import GraphedSteps
from benchmarks.device.stages.timings import Race, each, timed, warmed
from benchmarks.device.worker import Rows

_MODELS = "m-can-2ro", "atae-lstm", "gcae", "tnet-att", "mn"  # one of each family
_TARGET = 5  # on a GPU, against the fastest eager peer
_GRAPHED = "stock in a CUDA graph"


def rows(device: str) -> Rows:
    return each(timed, _races(torch.device(device), graphed=True))


def warm_up(device: str) -> Rows:
    return each(warmed, _races(torch.device(device), graphed=False))


def _races(device: torch.device, graphed: bool) -> dict[str, Race]:
    def converted(name: str) -> Race:
        return Race(lambda: nullcontext(models.converted(name, device)), default_tf32=True)

    own = {
        n: Race(partial(_epochs, n, device, graphed), _TARGET, aside=(_GRAPHED,)) for n in _MODELS
    }
    return own | {name: converted(name) for name in models.MODELS}


@contextmanager
def _epochs(name: str, device: torch.device, graphed: bool) -> Iterator[Workload]:
    with training.epochs(name, device) as workload:
        eager: Any = list(workload.contenders.values())[1]
        if graphed:
            workload.contenders[_GRAPHED] = GraphedSteps(eager)
        yield workload
