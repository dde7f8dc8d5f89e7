"""One piece of work, the ways to do it, and how they are compared."""

import contextlib
import gc
import itertools
import statistics
import time
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa_kernels.core.replay import PATIENCE

BATCHES = 20  # single batches vary widely, so a time is the total over this many
OURS = "absa_kernels"

Contender = Callable[[Any], Sequence[Tensor]]  # does one batch; returns results and gradients


def review_lengths(sentences: int, batches: int = BATCHES) -> list[Tensor]:
    """Seeded lengths like SemEval's restaurant reviews'.

    They average 20 tokens, the longest of 25 is about 45, and none is over 79.
    """
    draws = np.random.default_rng(0).gamma(shape=4, scale=5, size=(batches, sentences))
    return list(torch.from_numpy(draws.round().clip(1, 79)).long())


@dataclass
class Workload:
    name: str
    device: torch.device
    batches: Sequence[Any]
    contenders: dict[str, Contender]  # OURS, and its peers
    check: Callable[[], None]  # raises unless OURS agrees with stock PyTorch
    tokens: int  # over all batches
    flops: float  # in matrix products on real tokens, over all batches
    seconds: dict[str, list[float]] = field(default_factory=dict)  # by contender, then round

    def warm_up(self) -> None:
        """Lets every contender compile, and cache what it needs for each shape."""
        for name in self.contenders:
            self._run(name)
        until = time.perf_counter() + 0.5  # recording a call shows only if the call is short
        for _ in range(PATIENCE if self.device.type == "cpu" else 0):
            if time.perf_counter() < until:
                self._run(OURS)

    def take_over(self, name: str) -> None:
        """Lets the last contender's threads stop spinning, then gets the cores back up to speed."""
        time.sleep(0.05 if self.device.type == "cpu" else 0)
        until = time.perf_counter() + 0.03
        for batch in itertools.cycle(self._taken(name)):
            self.contenders[name](batch)
            if time.perf_counter() > until:
                break

    def time(self, name: str) -> None:
        """Adds a round of one contender to `seconds`."""
        gc.disable()
        try:
            self.seconds.setdefault(name, []).append(self._round(name))
        finally:
            gc.enable()

    def race(self, rounds: int) -> None:
        """Checks, warms up, and times the contenders in turn, so that drift falls on all alike."""
        self.check()
        self.warm_up()
        for _ in range(rounds):
            for name in self.contenders:
                self.take_over(name)
                self.time(name)

    def median(self, name: str) -> float:
        return statistics.median(self.seconds[name])

    def fastest_peer(self, ignoring: Container[str] = ()) -> str:
        peers = [name for name in self.seconds if name != OURS and name not in ignoring]
        return min(peers, key=self.median)

    def ratios(self, peer: str) -> list[float]:
        """How many times faster OURS was in each round."""
        return [a / b for a, b in zip(self.seconds[peer], self.seconds[OURS], strict=True)]

    def _round(self, name: str) -> float:
        return elapsed(lambda: self._run(name), self.device)

    def _run(self, name: str) -> None:
        contender = self.contenders[name]
        for batch in self._taken(name):
            contender(batch)

    def _taken(self, name: str) -> Sequence[Any]:
        return self.batches


def passes(
    function: Callable[[Any], Sequence[Tensor]],
    differentiate: Callable[[Any], tuple[Sequence[Tensor], Sequence[Tensor]]] | None,
) -> Contender:
    """Forward alone, or with backward if `differentiate(batch)` gives leaves and cotangents."""

    def run(batch: Any) -> Sequence[Tensor]:
        if differentiate is None:
            with torch.no_grad():
                return function(batch)
        results, (leaves, cotangents) = function(batch), differentiate(batch)
        return *results, *torch.autograd.grad(results, leaves, cotangents)

    return run


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Draws the same numbers on the CPU every time, and leaves PyTorch's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def assert_agree(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> None:
    """A guard against timing different work. The tests hold the ops to tighter bounds."""
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        a, b, limit = a.detach().float(), b.detach().float(), _agreement(b)
        if not (error := float((a - b).norm() / b.norm())) < limit:
            raise AssertionError(f"result {index} differs from stock PyTorch's by {error:.2g}")


def _agreement(result: Tensor) -> float:
    """TF32 has the digits of float16, and cuDNN uses it unless it is told not to."""
    cudnn: Any = torch.backends.cudnn
    tf32 = result.is_cuda and result.dtype == torch.float32 and cudnn.rnn.fp32_precision == "tf32"
    return max(1e-4, 10 * torch.finfo(torch.float16 if tf32 else result.dtype).eps)


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Turns TF32 off for products, and for cuDNN's convolutions and recurrences, which use it."""
    cudnn: Any = torch.backends.cudnn
    switches = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn

    def choose(precisions: list[str]) -> None:
        # PyTorch raises on reading this older switch if it disagrees with the newer ones.
        cudnn.allow_tf32 = precisions[1] == "tf32"
        for switch, precision in zip(switches, precisions, strict=True):
            switch.fp32_precision = precision

    before = [switch.fp32_precision for switch in switches]
    choose(["ieee"] * len(switches))
    try:
        yield
    finally:
        choose(before)


def elapsed(run: Callable[[], object], device: torch.device) -> float:
    """In seconds."""
    if device.type != "cuda":
        start = time.perf_counter()
        run()
        return time.perf_counter() - start
    with torch.cuda.device(device):
        first, last = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        first.record()
        run()
        last.record()
        last.synchronize()
        return first.elapsed_time(last) / 1e3
