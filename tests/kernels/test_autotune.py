"""`auto` against cuDNN. The CPU stands in for a GPU, and `native` for its kernels."""

import contextlib
from collections import Counter
from functools import partial
from unittest import mock

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.core import autotune, probe, replay, selection
from absa_kernels.core.definition import Unfused
from absa_kernels.ops.recurrent import cudnn, native
from absa_kernels.ops.recurrent.op import gru_op, lstm_op
from tests.plans import forget_plans

MEASURE = autotune._measure  # which the tests replace


class Clock:
    """Advances by a contender's cost whenever that runs forward."""

    def __init__(self):
        self.now, self.tunings, self.costs = 0, 0, {"native": 1, "torch": 2}
        self.hosts = {"native": 0, "torch": 0}  # what the host adds to each cost
        self.host = 0

    def measure(self, run, device):
        start, self.host = self.now, 0
        run()
        return autotune.Time(self.now - start + self.host, self.now - start)

    def charging(self, name, function):
        def run(*arguments):
            if isinstance(self.costs[name], Exception):
                raise self.costs[name]
            self.now += self.costs[name]
            self.host += self.hosts[name]
            return function(*arguments)

        return run


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock, time = Clock(), autotune._time

    def counted(op, backend, *rest):
        clock.tunings += backend == "native"
        return time(op, backend, *rest)

    for op in lstm_op, gru_op:
        stock = Unfused(clock.charging("torch", partial(cudnn.call, op)))
        monkeypatch.setattr(op, "stock_plan", stock)
        monkeypatch.setattr(op, "autotune_key", partial(cudnn.kind, op))
    monkeypatch.setattr(native.Plan, "forward", clock.charging("native", native.Plan.forward))
    monkeypatch.setattr(native.Plan, "faster", lambda x, training: None)
    monkeypatch.setattr(replay, "PATIENCE", 100)  # a GPU's calls are not replayed
    monkeypatch.setattr(probe, "DEVICES", ("cpu",))
    monkeypatch.setattr(probe, "objection", lambda *_: None)
    monkeypatch.setattr(autotune, "_measure", clock.measure)
    monkeypatch.setattr(autotune, "_time", counted)
    monkeypatch.setattr(autotune, "_times", {})
    monkeypatch.setattr(autotune, "_attempts", Counter())
    monkeypatch.setattr(autotune, "_pins", {})
    monkeypatch.delenv("ABSA_KERNELS_CUDNN", raising=False)
    selection.warn_once.cache_clear()
    return clock


def served(kind=ak.LSTM, shape=(4, 5, 3), **options):
    with ak.use_backend(None) as ran:
        kind(3, 2, batch_first=True)(torch.ones(shape), **options)
    return ran


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("kind", [ak.LSTM, ak.GRU])
@pytest.mark.parametrize(("cost", "winner"), [(1, "native"), (1.99, "torch"), (3, "torch")])
def test_the_kernels_run_only_if_they_are_clearly_faster(clock, kind, cost, winner):
    clock.costs["native"] = cost
    assert served(kind) == {winner}


def test_the_gpu_is_held_until_the_timed_call_is_queued(monkeypatch):
    gpu = mock.MagicMock(**{"Event.return_value.elapsed_time.return_value": 0.25})
    monkeypatch.setattr(torch, "cuda", gpu)
    monkeypatch.setattr(autotune.internals, "hold_stream", gpu.hold)
    assert MEASURE(gpu.run, torch.device("cuda")).device == 0.25e-3
    order = [name.rpartition(".")[2] for name, *_ in gpu.mock_calls]
    assert order[order.index("hold") :][:5] == ["hold", "record", "run", "record", "synchronize"]


def test_each_kind_of_call_is_timed_once(clock):
    served()
    served(shape=(7, 6, 3))
    assert clock.tunings == 1
    served(shape=(8, 5, 3))
    served(shape=(4, 8, 3))
    served(lengths=[1, 2, 3, 4])
    with torch.no_grad():
        served()
    assert clock.tunings == 5


@pytest.mark.parametrize(("host", "winner"), [(20, "native"), (24, "native"), (40, "torch")])
def test_the_hosts_noise_does_not_hide_a_faster_kernel(clock, host, winner):
    clock.hosts = {"native": host, "torch": 20}
    assert served() == {winner}


@pytest.mark.parametrize(("short", "other"), [("native", "torch"), ("torch", "native")])
def test_a_contender_that_runs_out_of_memory_loses_only_while_it_does(clock, short, other):
    clock.costs = {short: torch.OutOfMemoryError(), other: 2}
    assert served() == {other}
    clock.costs[short] = 1
    assert served() == {short}


def test_a_lasting_shortage_is_looked_at_ever_more_rarely(clock):
    clock.costs["native"] = torch.OutOfMemoryError()
    assert all(served() == {"torch"} for _ in range(20))
    assert clock.tunings == 5  # on calls 1, 2, 4, 8 and 16


@pytest.mark.parametrize("traced", [False, True])
def test_a_call_that_fits_nowhere_decides_nothing(clock, traced):
    torch.compiler.reset()
    module, x = ak.LSTM(3, 2), torch.ones(5, 4, 3)
    module = torch.compile(module, backend="aot_eager", fullgraph=True) if traced else module
    costs, clock.costs = clock.costs, dict.fromkeys(clock.costs, torch.OutOfMemoryError())
    with pytest.raises(torch.OutOfMemoryError):
        module(x)
    clock.costs = costs
    with ak.use_backend(None) as ran:
        module(x)
    assert ran == {"native"}


def test_a_contender_that_cannot_run_the_call_is_not_asked_again(clock):
    clock.costs["native"] = RuntimeError("it is too long")
    with pytest.warns(RuntimeWarning, match="not using 'native'.*it is too long") as caught:
        assert served() == served() == {"torch"}
    assert len(caught) == 1
    assert clock.tunings == 1


def test_kernels_that_fail_their_probe_leave_the_call_to_cudnn(clock, monkeypatch):
    monkeypatch.setattr(probe, "objection", lambda *_: "it is wrong")
    with pytest.warns(RuntimeWarning, match="it is wrong"):
        assert served() == {"torch"}
    assert (clock.tunings, clock.now) == (0, clock.costs["torch"])


def test_resets_are_not_autotuned_since_cudnn_has_none(clock):
    clock.costs["native"] = 9
    assert served(resets=torch.ones(4, 5, dtype=torch.bool)) == {"native"}
    assert not clock.tunings


@pytest.mark.parametrize(("pin", "cost", "winner"), [("1", 1, "torch"), ("0", 9, "native")])
def test_a_pin_decides_without_autotuning(clock, monkeypatch, pin, cost, winner):
    monkeypatch.setenv("ABSA_KERNELS_CUDNN", pin)
    clock.costs["native"] = cost
    assert served() == {winner}
    with deterministic():
        assert served() == {winner}
    assert not clock.tunings


def test_forcing_torch_gives_cudnn_and_not_a_loop_over_steps(clock):
    with ak.use_backend("torch"):
        assert served() == {"torch"}
    assert (clock.tunings, clock.now) == (0, clock.costs["torch"])


def test_a_bad_pin_is_named(monkeypatch):
    monkeypatch.setenv("ABSA_KERNELS_CUDNN", "yes")
    with pytest.raises(ValueError, match="ABSA_KERNELS_CUDNN must be 0 or 1, not 'yes'"):
        served()


def test_deterministic_algorithms_keep_cudnn_whatever_autotuning_found():
    assert served() == {"native"}
    with deterministic():
        assert served() == {"torch"}
    assert served() == {"native"}


def test_cudnn_is_kept_until_graph_capture_is_over(clock):
    capturing = mock.patch.object(probe, "capturing", return_value=True)
    with capturing, pytest.warns(RuntimeWarning, match="cannot be timed during graph capture"):
        assert served() == {"torch"}
    assert not clock.tunings
    assert served() == {"native"}
    with capturing:
        assert served(shape=(5, 5, 3)) == {"native"}


def test_autotuning_leaves_no_trace(clock):
    module, x = ak.LSTM(3, 2), torch.ones(5, 4, 3, requires_grad=True)
    before = torch.get_rng_state()
    output = checkpoint(lambda x: module(x)[0], x, use_reentrant=False)
    assert clock.tunings == 1
    assert torch.equal(torch.get_rng_state(), before)
    assert all(leaf.grad is None for leaf in (x, *module.parameters()))
    output.sum().backward()


@pytest.mark.parametrize("forward", [deterministic, contextlib.nullcontext])
def test_a_traced_backward_runs_where_its_forward_did(forward):
    """cuDNN's forward fills none of the workspace that our backward reads."""
    torch.compiler.reset()
    module, x = ak.LSTM(3, 2), torch.randn(5, 4, 3, requires_grad=True)
    with forward(), ak.use_backend(None) as ran:
        output = torch.compile(module, backend="aot_eager", fullgraph=True)(x)[0]
    assert ran == {"torch" if forward is deterministic else "native"}
    forget_plans()
    with ak.use_backend("torch"):
        expected = torch.autograd.grad(module(x)[0].sum(), x)
    torch.testing.assert_close(torch.autograd.grad(output.sum(), x), expected)
