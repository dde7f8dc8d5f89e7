import pytest
import torch

import absa
from benchmarks.conftest import Race
from benchmarks.training import epochs

TARGETS = {"m-can-2ro": 3.5, "tnet-att": 7, "mn": 5}


@pytest.mark.parametrize(
    ("name", "vectors"), [*((name, False) for name in absa.MODELS), ("m-can-2ro", True)]
)
def test_epochs(race: Race, device: torch.device, name: str, vectors: bool) -> None:
    with epochs(name, device, vectors) as workload:
        rounds = 5 if name in TARGETS else 1
        race(workload, "step of an epoch", TARGETS.get(name, 3), on_gpu=5, rounds=rounds)
