import pytest
import torch

import absa
from benchmarks.conftest import Race
from benchmarks.training import steps

TARGETS = {"m-can-2ro": 3, "tnet-att": 5}


@pytest.mark.parametrize("name", absa.MODELS)
def test_steps(race: Race, device: torch.device, name: str) -> None:
    with steps(name, device) as workload:
        race(workload, "training step", TARGETS.get(name, 1), rounds=5 if name in TARGETS else 1)
