"""How the CPU libraries live in a process: threads, memory and floating-point state."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import absa_kernels as ak
from absa_kernels.backends import native
from tests.kernels.dropin.model import Model, batch

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux_only
def test_the_only_openmp_runtime_is_torchs():
    """In a process of its own, since scikit-learn brings another to any that has imported it."""
    script = "import torch, absa_kernels as ak; ak.LSTM(4, 4)(torch.ones(2, 4))\n"
    script += "print(open('/proc/self/maps').read())"
    maps = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "/cpu_" in maps
    mapped = set(re.findall(r"\S*/lib[gi]?omp\S*\.so\S*", maps))
    assert len(mapped) == 1


def test_threads_that_come_and_go_share_torchs_pool(threads):
    """Each has a team and scratch memory of its own, which end with it."""
    assert native._load(native.isa())[0].absa_has_threads()
    layer, x = ak.LSTM(64, 128), torch.randn(20, 16, 64)
    threads(1)
    expected = layer(x)[0]
    threads(2)
    for _ in range(3):
        with ThreadPoolExecutor(2) as pool:
            for output, _ in pool.map(layer, [x, x]):
                torch.testing.assert_close(output, expected)


def test_kernels_release_the_gil(monkeypatch):
    go, ran, overlapped, run = threading.Event(), [], [], native.run
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))

    def run_until_overlapped(kernel, arguments):
        go.set()
        for _ in range(2000):  # nothing else in this loop lets the other thread in
            run(kernel, arguments)
            if ran:
                return overlapped.append(True)

    monkeypatch.setattr(native, "run", run_until_overlapped)
    x, interval = torch.ones(1, 300, 300), sys.getswitchinterval()
    thread.start()
    sys.setswitchinterval(1000)
    try:
        ak.dot_attention(x, x, x)
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert overlapped


def test_denormals_are_flushed_only_inside_kernels(threads):
    threads(2)
    ak.LSTM(64, 64)(torch.ones(20, 8, 64))
    assert (torch.full((1 << 17,), 1e-30) * 1e-10).ne(0).all()


@linux_only
def test_a_failed_allocation_is_an_exception():
    script = """
import resource, torch, absa_kernels as ak
small, x = torch.ones(1, 600, 1), torch.ones(1, 8192, 1)
ak.dot_attention(small, small, small)
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + (400 << 20), -1))  # 256 MB of weights, no scratch
try:
    ak.dot_attention(x, x, x, mask=x[..., 0] > 0)  # without a mask it would run in small tiles
except MemoryError as error:
    print(error, ak.dot_attention(small, small, small).context.mean().round().item())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "absa_attention_forward could not allocate its scratch memory 1.0\n"


@pytest.mark.slow
@linux_only
def test_ten_thousand_steps_leave_memory_flat():
    model = Model()
    optimiser = torch.optim.SGD(model.parameters(), 1e-5)

    def megabytes_after(steps):
        for _ in range(steps):
            optimiser.zero_grad()
            model(*batch(*torch.randint(1, 30, (8,)).tolist())).square().mean().backward()
            optimiser.step()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    before = megabytes_after(500)
    assert megabytes_after(10_000) - before < 1


def attend(x, lengths):
    return ak.additive_attention(x[-1:, :2].detach(), x, x, torch.ones(64), lengths=lengths).context


def recur(x, lengths):
    weight = torch.linspace(-1, 1, 64 * 16).view(1, 64, 16)
    return ak.lstm_recurrence(x[:, :, None], weight, lengths=lengths)[1][1].transpose(0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("op", [attend, recur])
def test_offsets_past_2_to_the_31(op):
    """Only the last sentence has tokens, so that only the gradient's 9 GB are ever touched."""
    x, lengths = torch.empty(4097, 8192, 64), [0] * 4096 + [5]
    assert x[:-1].numel() == 2**31
    x[-1, :5] = small = torch.randn(1, 5, 64)
    results = op(x.requires_grad_(), lengths)[-1], op(small.requires_grad_(), [5])[0]
    torch.testing.assert_close(*results)
    d_x, d_small = torch.autograd.grad([result.sum() for result in results], [x, small])
    torch.testing.assert_close(d_x[-1, :5], d_small[0])
    assert d_x.count_nonzero() == d_small.count_nonzero()
