"""Epochs of `absa train`.

A time is the mean step of an epoch with the default settings, without the scoring of dev. The data
is SemEval-2014's restaurants, or random sentences like them if `ABSA_DATA` is unset. The peer is
the same model and recipe in vectorised PyTorch, on `nn.LSTM`, with a fused optimiser and `foreach`
averaging. Our batches are shuffled and assembled inside the timing, and the peer's are ready.
"""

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
