"""How the CPU kernels behave as work, threads and competition grow.

A row for ten times the work gives the growth in time, or in the memory of tensors. The kernels' own
scratch memory is not counted.
"""

import multiprocessing
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch

import absa_kernels as ak
from absa_kernels.diagnostics.timings.lstm import lstm
from absa_kernels.diagnostics.timings.workload import OURS, Workload, elapsed
from benchmarks import machine
from benchmarks.report import Report

CPU = torch.device("cpu")
STOCK = "nn.LSTM, padded"


@pytest.fixture
def cores() -> Iterator[int]:
    before = torch.get_num_threads()
    yield before
    torch.set_num_threads(before)


def attention_step(batch: int = 25, length: int = 20, queries: int = 5) -> Callable[[], object]:
    shapes = (batch, queries, 300), (batch, length, 300), (batch, length, 300), (300,)
    query, key, value, score = leaves = [(torch.randn(s) / 8).requires_grad_() for s in shapes]

    def step() -> object:
        result: Any = ak.additive_attention(query, key, value, score, penalty=ak.Orthogonal())
        return torch.autograd.grad(result.context.sum() + result.penalty.sum(), leaves)

    return step


def lstm_step(batch: int = 25, length: int = 20) -> Callable[[], object]:
    module, x = ak.LSTM(300, 300, batch_first=True), torch.randn(batch, length, 300)
    leaves = [x.requires_grad_(), *module.parameters()]
    return lambda: torch.autograd.grad(module(x)[0].sum(), leaves)


@pytest.mark.parametrize(
    ("op", "size", "value"),
    [
        ("attention", "batch", 250),
        ("attention", "length", 200),
        ("attention", "queries", 50),
        ("LSTM", "batch", 250),
        ("LSTM", "length", 200),
    ],
)
def test_ten_times_the_work(report: Report, op: str, size: str, value: int) -> None:
    make: Any = attention_step if op == "attention" else lstm_step
    small, large = make(), make(**{size: value})

    def seconds(step: Callable[[], object], repeats: int) -> float:
        step()
        return elapsed(lambda: [step() and None for _ in range(repeats)], CPU) / repeats

    growth = statistics.median(seconds(large, 2) / seconds(small, 20) for _ in range(5))
    report.add_limit(f"{op}, 10× the {size}: time", growth, most=10)
    growth = machine.peak_bytes(large) / machine.peak_bytes(small)
    report.add_limit(f"{op}, 10× the {size}: memory", growth, most=10)


def can_lstm(batches: int) -> Workload:
    workload = lstm(25, 300, 300, 1, backward=True, device=CPU)
    workload.batches = workload.batches[:batches]
    return workload


def slowdown(workload: Workload, name: str, threads: int, against: int) -> float:
    for count in [threads, against] * 3:
        torch.set_num_threads(count)
        workload.take_over(name)
        workload.time(name)
    seconds = workload.seconds[name]
    return statistics.median(a / b for a, b in zip(seconds[::2], seconds[1::2], strict=True))


def test_a_second_thread(report: Report, cores: int) -> None:
    if cores < 2:
        pytest.skip("needs two cores")
    report.add_limit("LSTM, speed on two threads over one", slowdown(can_lstm(20), OURS, 1, 2), 1.6)


def test_more_threads_than_cores(report: Report, cores: int) -> None:
    workload = can_lstm(5)
    workload.warm_up()
    ours, stock = (slowdown(workload, name, 2 * cores, cores) for name in (OURS, STOCK))
    what = f"LSTM, two threads a core: our slowdown ({ours:.2f}) over stock's ({stock:.2f})"
    report.add_limit(what, ours / stock, most=1)


def compete(barrier: Any, results: Any) -> None:
    workload = can_lstm(3)
    workload.warm_up()
    for name in [OURS, STOCK] * 3:
        barrier.wait()
        workload.time(name)
    results.put([workload.median(OURS), workload.median(STOCK)])


def test_two_processes_at_once(report: Report) -> None:
    context = multiprocessing.get_context("spawn")

    def seconds(count: int) -> torch.Tensor:
        arguments = context.Barrier(count), context.Queue()
        processes = [context.Process(target=compete, args=arguments) for _ in range(count)]
        for process in processes:
            process.start()
        times = [arguments[1].get(timeout=300) for _ in processes]
        for process in processes:
            process.join()
        return torch.tensor(times).mean(0)

    ours, stock = (seconds(2) / seconds(1)).tolist()
    what = f"LSTM, two processes: our slowdown ({ours:.2f}) over stock's ({stock:.2f})"
    report.add_limit(what, ours / stock, most=1)
