"""Streams, devices, graphs and synchronisation, which only a GPU has."""

import warnings

import pytest
import torch

import absa_kernels as ak
from absa_kernels.core import probe, selection
from absa_kernels.diagnostics.timings.workload import without_tf32
from tests.targets import TARGETS

FUSED = [t.backend for t in TARGETS if t.device == "cuda" and t.backend != "torch"]

pytestmark = [
    pytest.mark.skipif("triton" not in FUSED, reason="it needs a GPU"),
    pytest.mark.parametrize("hidden", [50, 300]),
]


@pytest.fixture(params=[*FUSED, "auto"])
def backend(request):
    with ak.use_backend(request.param):
        yield


def training_step(hidden, device="cuda"):
    """A function that runs every op forward and backward, and the lengths that it reads."""
    shapes = (20, 1, 4 * hidden), (1, 4 * hidden, hidden), (1, 2, hidden), (hidden,)
    generator = torch.Generator().manual_seed(0)
    leaves = [(torch.randn(s, generator=generator) / 8).to(device).requires_grad_() for s in shapes]
    layout = {"lengths": torch.tensor([9, 0, 7], device=device), "max_length": 12}

    def step():
        states, _ = ak.lstm_recurrence(*leaves[:2], **layout)
        context, weights, _ = ak.additive_attention(leaves[2], states, states, leaves[3], **layout)
        loss = context.sum() + ak.attention_penalty(weights, ak.Orthogonal(), **layout).sum()
        return torch.autograd.grad(loss, leaves)

    return step, layout["lengths"]


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_every_kernel_that_auto_picks_passes_its_probe(monkeypatch, hidden, precision):
    monkeypatch.setattr(probe, "_verdicts", {})
    selection.warn_once.cache_clear()
    with without_tf32(), warnings.catch_warnings(), ak.use_backend("auto") as ran:
        warnings.filterwarnings("error", "absa_kernels is not using")
        torch.backends.cuda.matmul.fp32_precision = precision
        training_step(hidden)[0]()
    assert "triton" in ran
    assert "torch" not in ran


def test_nothing_waits_for_the_gpu(backend, hidden):
    step, _ = training_step(hidden)
    expected = step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_captured_graph_follows_new_lengths(backend, hidden):
    """Capture runs on a stream of its own, so this also fails for a launch on the wrong one."""
    step, lengths = training_step(hidden)
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        captured = step()
    lengths.copy_(torch.tensor([3, 12, 5]))
    graph.replay()
    torch.testing.assert_close(captured, step())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_device_that_is_not_the_current_one(backend, hidden):
    first, second = (training_step(hidden, f"cuda:{index}")[0]() for index in range(2))
    torch.testing.assert_close(first, second, check_device=False)
