"""Our ops and whole training steps, timed beside stock PyTorch's with TF32 off on both sides."""

import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch

import absa_kernels as ak
from absa_kernels.diagnostics.timings import attention, lstm
from absa_kernels.diagnostics.timings.workload import Workload, without_tf32
from benchmarks.device.results import Result, skipped
from benchmarks.device.worker import Rows

_ROUNDS = 3
_MODELS = "m-can-2ro", "atae-lstm", "gcae", "tnet-att", "mn"  # one of each family

# Ratios to aim for on a GPU, against the fastest peer.
_ATTENTION_TARGET, _RECURRENCE_TARGET, _STEP_TARGET = 3, 1.5, 5


class Race(NamedTuple):
    prepare: Callable[[], AbstractContextManager[Workload]]
    target: float | None = None
    backend: str = "auto"


def ops(device: str) -> Rows:
    return {name: partial(timed, race) for name, race in _op_races(torch.device(device)).items()}


def steps(device: str) -> Rows:
    return {name: partial(timed, race) for name, race in _step_races(torch.device(device)).items()}


def warm_up_ops(device: str) -> Rows:
    return {name: partial(warmed, race) for name, race in _op_races(torch.device(device)).items()}


def warm_up_steps(device: str) -> Rows:
    return {name: partial(warmed, race) for name, race in _step_races(torch.device(device)).items()}


def _op_races(device: torch.device) -> dict[str, Race]:
    def race(target: float | None, make: Callable[..., Workload], *sizes: int, **rest: Any) -> Race:
        options = {"backward": True, "device": device} | rest
        return Race(lambda: nullcontext(make(*sizes, **options)), target)

    additive = partial(attention.additive_orthogonal, compiled=True)
    dot, penalty = (partial(make, compiled=True) for make in (attention.dot, attention.orthogonal))
    races = {
        "Additive + Orthogonal, batch 25": race(_ATTENTION_TARGET, additive, 25, 5, 300),
        "Dot + Supervised, batch 64": race(_ATTENTION_TARGET, dot, 64, 300, True, True),
        "Dot, batch 64": race(None, dot, 64, 300, True, False),
        "Orthogonal alone, batch 25": race(None, penalty, 25, 5),
    }
    recurrences = {
        "LSTM 300, batch 25": race(_RECURRENCE_TARGET, lstm.lstm, 25, 300, 300, 1),
        "LSTM 2×50, batch 64": race(_RECURRENCE_TARGET, lstm.lstm, 64, 300, 50, 2),
        "LSTM 2×300, batch 25": race(_RECURRENCE_TARGET, lstm.lstm, 25, 300, 300, 2),
        "GRU 2×256, batch 32": race(_RECURRENCE_TARGET, lstm.lstm, 32, 300, 256, 2, cell="GRU"),
        "LSTM 300, batch 25, no gradients": race(None, lstm.lstm, 25, 300, 300, 1, backward=False),
    }
    if device.type == "cpu":
        return races | recurrences

    recurrences["LSTM 300, batch 256"] = race(_RECURRENCE_TARGET, lstm.lstm, 256, 300, 300, 1)
    races["Additive + Orthogonal, batch 256"] = race(_ATTENTION_TARGET, additive, 256, 13, 300)
    for name, recurrence in recurrences.items():  # `auto` may choose cuDNN, and hide our kernels
        races[name] = recurrence
        for backend in ("cuda", "triton") if name.startswith("LSTM") else ("triton",):
            races[f"{name}, on {backend}"] = recurrence._replace(backend=backend)
    return races


def _step_races(device: torch.device) -> dict[str, Race]:
    from benchmarks import training

    return {name: Race(partial(training.epochs, name, device), _STEP_TARGET) for name in _MODELS}


def warmed(race: Race) -> Result:
    with without_tf32(), ak.use_backend(race.backend), race.prepare() as workload:
        workload.warm_up()
    return {"outcome": "ok"}


def timed(race: Race) -> Result:
    if race.backend != "auto" and (reason := ak.info()["backends"][race.backend]["reason"]):
        return skipped(reason)
    with without_tf32(), ak.use_backend(race.backend) as ran, race.prepare() as workload:
        workload.race(_ROUNDS)
    peer, batches = workload.fastest_peer(), len(workload.batches)
    ratios = workload.ratios(peer)
    return {
        "outcome": "ok",
        "backends": sorted(ran),
        "microseconds": {name: 1e6 * workload.median(name) / batches for name in workload.seconds},
        "peer": peer,
        "ratio": statistics.median(ratios),
        "spread": [min(ratios), max(ratios)],
        "target": race.target if workload.device.type == "cuda" else None,
    }
