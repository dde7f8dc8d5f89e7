import pytest
import torch

import absa
from benchmarks.conftest import Race
from benchmarks.training import epochs

TARGETS = {"m-can-2ro": 4, "tnet-att": 9, "mn": 5}


@pytest.mark.parametrize("name", absa.MODELS)
def test_epochs(race: Race, device: torch.device, name: str) -> None:
    with epochs(name, device) as workload:
        rounds = 5 if name in TARGETS else 1
        race(workload, "step of an epoch", TARGETS.get(name, 3), on_gpu=5, rounds=rounds)
