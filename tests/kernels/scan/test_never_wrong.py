"""A change to a cell is seen, and whatever cannot be fused gives the loop's results."""

import copy
import gc
import itertools
import operator
import random
import sys
import threading
import time
import types
import warnings
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import absa_kernels as ak
from absa_kernels.ops.scan import compiler, rules
from tests.kernels.scan import common
from tests.kernels.scan.common import Cell, plain_loop

SCALE = 1.0
SETTINGS = types.SimpleNamespace(gain=1.0)
CALLS = 0
SEEN = []
CONFIG = types.ModuleType("config")
CONFIG.rate_1 = 1.0
LOCAL = threading.local()


def example(batch=4, steps=5):
    return torch.randn(steps, batch, 6), torch.randn(batch, 6)


def assert_like_the_loop(layer, *arguments, fused=True):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = layer(*arguments)
    assert ("loop" not in layer.explain()) == fused
    torch.testing.assert_close(found, plain_loop(layer.cell, *arguments))
    return found[0]


class Tunable(nn.Module):
    rate = 0.5

    def __init__(self):
        super().__init__()
        self.linear, self.squash, self.temperature = nn.Linear(6, 6), nn.Tanh(), 1.0
        self.options, self.mask, self.array = {"shift": [0.0]}, torch.ones(6), np.ones(1)
        self.register_buffer("offset", torch.zeros(6))
        self.owner = nn.Identity()
        self.owner.gain, self.weak, closed = 1.0, weakref.ref(self.owner), 1.0
        self.closure = lambda: closed
        self.linear.weight.gain, self._gains_1, self.is_on = 1.0, [1.0], np.True_

    def forward(self, x, h, slope=1.0):
        y = self.linear(h) * self.mask / self.temperature + self.offset + self.options["shift"][0]
        y = y * SCALE * SETTINGS.gain * self.closure() * float(self.array[0])
        y = y * self.weak().gain * getattr(CONFIG, f"rate_{len(self.options)}")
        y = y * self.linear.weight.gain * getattr(self, f"_gains_{len(self.options)}")[0]
        y = y * slope if self.is_on else y / 2
        h = self.squash(y * getattr(self, "later", 1) + x * (self.rate if self.training else 2))
        return h, h


def untuned(cell, x, h, slope=1.0):
    return h + x, h * slope


def with_gain(weight, gain):
    other = nn.Parameter(weight.detach())
    other.gain = gain
    return other


class Retuned(Tunable):
    rate = 0.1


CHANGES = {
    "a weight": lambda cell, _: cell.linear.weight.detach().mul_(2),
    "a weight's data": lambda cell, _: cell.linear.weight.data[2, 3].add_(1),
    "a new parameter": lambda cell, _: setattr(cell.linear, "bias", nn.Parameter(torch.ones(6))),
    "no bias": lambda cell, _: setattr(cell.linear, "bias", None),
    "a buffer": lambda cell, _: cell.offset.add_(1),
    "a tensor": lambda cell, _: setattr(cell, "mask", torch.rand(6)),
    "a tensor's shape": lambda cell, _: setattr(cell, "mask", torch.rand(1)),
    "the mode": lambda cell, _: cell.eval(),
    "an attribute": lambda cell, _: setattr(cell, "temperature", 2.0),
    "a new attribute": lambda cell, _: setattr(cell, "later", 2.0),
    "a nested list": lambda cell, _: cell.options["shift"].insert(0, 1.0),
    "an array": lambda cell, _: cell.array.fill(2),
    "a module": lambda cell, _: setattr(cell, "squash", nn.Sigmoid()),
    "a hook": lambda cell, _: cell.linear.register_forward_hook(lambda m, x, y: y * 2),
    "a closure": lambda cell, _: setattr(cell.closure.__closure__[0], "cell_contents", 2.0),
    "a weak reference": lambda cell, _: setattr(cell.owner, "gain", 2.0),
    "a computed name": lambda _, patch: patch.setattr(CONFIG, "rate_1", 2.0),
    "the class": lambda _, patch: patch.setattr(Tunable, "rate", 0.1),
    "a method": lambda _, patch: patch.setattr(nn.Tanh, "forward", lambda self, x: x.sin()),
    "another class": lambda cell, _: setattr(cell, "__class__", Retuned),
    "a default": lambda _, patch: patch.setattr(Tunable.forward, "__defaults__", (2.0,)),
    "reloaded code": lambda _, patch: patch.setattr(Tunable.forward, "__code__", untuned.__code__),
    "a weight's attribute": lambda cell, _: setattr(cell.linear.weight, "gain", 2.0),
    "a weight with another": lambda cell, _: setattr(
        cell.linear, "weight", with_gain(cell.linear.weight, 2.0)
    ),
    "a computed private name": lambda cell, _: cell._gains_1.insert(0, 2.0),
    "a NumPy flag": lambda cell, _: setattr(cell, "is_on", np.False_),
    "a global": lambda _, patch: patch.setitem(globals(), "SCALE", 2.0),
    "a global's attribute": lambda _, patch: patch.setattr(SETTINGS, "gain", 2.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(change, monkeypatch):
    layer, arguments = ak.Recurrent(Tunable()), example()
    before = assert_like_the_loop(layer, *arguments)
    CHANGES[change](layer.cell, monkeypatch)
    assert not torch.allclose(assert_like_the_loop(layer, *arguments), before)


def imports(cell, x, h, shared):
    from settings_of_a_cell import rate

    return rate


@pytest.mark.parametrize(
    "read",
    [
        imports,
        lambda cell, x, h, shared: operator.attrgetter("settings.rate")(cell),
        lambda cell, x, h, shared: cell.getter(cell),
        lambda cell, x, h, shared: shared.rate,
    ],
)
def test_a_setting_is_seen_however_it_is_reached(read, monkeypatch):
    settings, shared = types.ModuleType("settings_of_a_cell"), torch.ones(6)
    parts = {} if read is imports else {"settings": settings}
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    if "getter" in read.__code__.co_names:
        parts["getter"] = operator.attrgetter("settings.rate")
    layer = ak.Recurrent(Cell(lambda c, x, h, s: (x + h * read(c, x, h, s),) * 2, **parts))
    for rate in 0.5, 0.25:
        settings.rate = shared.rate = rate
        assert_like_the_loop(layer, *example(), shared)


def test_cached_parametrizations_keep_their_gradients():
    linear = parametrizations.weight_norm(nn.Linear(6, 6))
    layer = ak.Recurrent(Cell(lambda cell, x, h: (cell.linear(h) + x,) * 2, linear=linear))
    for arguments in example(), example(batch=3):
        with parametrize.cached():
            outputs = assert_like_the_loop(layer, *arguments), linear(arguments[0])
        expected = plain_loop(layer.cell, *arguments)[0], linear(arguments[0])
        torch.testing.assert_close(
            *[torch.autograd.grad(sum(ys).sum(), linear.parameters()) for ys in (outputs, expected)]
        )


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook", "ignore:Full backward hook")
@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook", "backward_hook"])
def test_a_hook_that_clips_large_gradients_runs(kind):
    cell = Cell(lambda cell, x, h: (cell.squash(h + x * cell.w),) * 2, squash=nn.Tanh(), w=(6,))
    getattr(cell.squash, f"register_{kind}")(lambda _, grads, *rest: (grads[0].clamp(-50, 50),))
    arguments = example()
    with pytest.warns(RuntimeWarning, match="backward hook"):
        outputs = ak.Recurrent(cell)(*arguments)[0], plain_loop(cell, *arguments)[0]
    torch.testing.assert_close(*[torch.autograd.grad(1e3 * y.sum(), cell.w) for y in outputs])


def test_another_default_dtype_is_seen(request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    layer, arguments = ak.Recurrent(Cell(lambda c, x, h: (h @ torch.eye(6) + x,) * 2)), example()
    assert_like_the_loop(layer, *arguments)
    torch.set_default_dtype(torch.float64)
    with pytest.raises(RuntimeError, match="dtype"):
        layer(*arguments)


def test_nothing_else_is_traced_again(monkeypatch):
    layer = ak.Recurrent(Tunable())
    for training in True, False:
        layer.train(training)(*example())
    monkeypatch.setattr(compiler, "Tracer", None)
    for batch, steps, training in (1, 2, True), (6, 9, False), (7, 2, True):
        layer.cell.mask, layer.cell.temperature = torch.rand(6), float("1")
        assert_like_the_loop(layer.train(training), *example(batch, steps))


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).float()

    @staticmethod
    def backward(ctx, d):
        return d


def counts(cell, x, h):
    cell.count += 1
    return h + x / cell.count


def counts_globally(cell, x, h):
    global CALLS
    CALLS += 1
    return h + x / CALLS


def logs(cell, x, h):
    SEEN.append(h)
    return h + x / len(SEEN)


def remembers(cell, x, h):
    cell.last, before = x, getattr(cell, "last", 0)
    return h + before


def hides_its_error(cell, x, h):
    try:
        return h * x[0, 0].item()
    except Exception:
        return h


UNFUSABLE = {  # with a word of the reason
    "a branch": (lambda c, x, h: h + x if x.sum() > 0 else h - x, "values"),
    "a number": (lambda c, x, h: h + float(c.w[0].detach()), "values"),
    "a list": (lambda c, x, h: h + x.tolist()[0][0], "tolist"),
    "an array": (lambda c, x, h: h + torch.from_numpy(x.numpy()), "numpy"),
    "a list of tensors": (lambda c, x, h: h + torch.tensor([c.total[0]]), "values"),
    "an old constructor": (lambda c, x, h: h + torch.Tensor([c.total[0]]), "values"),
    "a new tensor": (lambda c, x, h: h + h.new_tensor(data=[c.total[0]]), "values"),
    "a listed index": (lambda c, x, h: h + x[:, [c.total.argmax()]], "values"),
    "computed cuts": (lambda c, x, h: h + x.tensor_split(c.total.long()[:1], 1)[1], "values"),
    "a seed": (lambda c, x, h: torch.manual_seed(0) and h + F.dropout(x), "random generator"),
    "a caught error": (hides_its_error, "values"),
    "a write to the state": (lambda c, x, h: h.add_(x), "in place to an argument"),
    "a write to the input": (lambda c, x, h: h + x.relu_(), "in place to an argument"),
    "a write to a buffer": (lambda c, x, h: h + c.total.add_(1), "in place to a parameter"),
    "a write through data": (lambda c, x, h: h + c.w.data.mul_(0.5), "in place to a parameter"),
    "a counter": (counts, "side effect on count"),
    "a global counter": (counts_globally, "side effect on CALLS"),
    "a log": (logs, "side effect on SEEN"),
    "a new attribute": (remembers, "side effect on last"),
    "an iterator": (lambda c, x, h: h + next(c.ticks), "ticks"),
    "a thread's own": (lambda c, x, h: h * getattr(LOCAL, "gain", 1), "LOCAL"),
    "print": (lambda c, x, h: print("step") or h, "print"),
    "the time": (lambda c, x, h: h + (time.time() < 0), "time"),
    "Python's dice": (lambda c, x, h: h + (random.random() < 0.3), "random"),
    "NumPy's dice": (lambda c, x, h: h + (np.random.rand() < 0.3), "rand"),
    "one mask for all": (lambda c, x, h: h + F.dropout(c.w), "random"),
    "a batch's mean": (lambda c, x, h: h - x.mean(0), "mixes"),
    "a neighbour": (lambda c, x, h: h.roll(1, 0), "mixes"),
    "a batch's size": (lambda c, x, h: h + x / len(x), "size of the batch"),
    "one size of batch": (lambda c, x, h: h + x * (len(x) == 4), "batch of 4"),
    "a late branch": (lambda c, x, h: h.clamp(max=99) if len(h) > 4 else h + 0, "batch of 4"),
    "a gradient's branch": (lambda c, x, h: x + (h.detach() if len(h) < 5 else h), "batch of 4"),
    "another weight": (lambda c, x, h: h + (c.w if len(h) > 4 else c.total), "batch of 4"),
    "a small batch's log": (lambda c, x, h: h + len([len(h) == 4 and SEEN.append(0)]), "SEEN"),
    "a small batch's write": (
        lambda c, x, h: h + (c.total.add_(1) if len(h) < 5 else 0),
        "batch of 4",
    ),
    "batch norm": (lambda c, x, h: h + c.norm(x), "in place"),
    "an unknown function": (lambda c, x, h: h + x.cummax(1).values, "aten.cummax"),
    "an index": (lambda c, x, h: h + x.gather(1, (h > 99).sum(1, True)), "out of range"),
    "a repeated index": (
        lambda c, x, h: h.scatter(1, h.view(-1, 2, 3).argmax(2), x),
        "may repeat",
    ),
    "a sequence's number": (lambda c, x, h: h + torch.arange(len(h))[:, None], "mixes"),
    "its own derivative": (lambda c, x, h: Surrogate.apply(h + x + c.w), "autograd.Function"),
    "a selection": (lambda c, x, h: h + c.w[c.w > 0].sum(), "shape depends on values"),
    "integers": (lambda c, x, h: x + h.long(), "rounds floats"),
    "a large count": (lambda c, x, h: h + (h > 99).sum(1, True) * 2**24 % 7, "too large"),
    "bits": (lambda c, x, h: h + (h.argmax(1, True) & 1), "bitwise_and"),
    "large matrices": (
        lambda c, x, h: (
            (h.repeat(1, 216).view(-1, 36, 36) @ x.repeat(1, 216).view(-1, 36, 36))[:, 0, :6] / 36
        ),
        "large matrices",
    ),
    "another dtype": (lambda c, x, h: h + x.half(), "float16"),
}


@pytest.mark.parametrize("name", UNFUSABLE)
def test_the_loop_runs_what_cannot_be_fused(name, monkeypatch, capsys):
    function, word = UNFUSABLE[name]
    cell = Cell(lambda *given: (function(*given),) * 2, w=(6,), norm=nn.BatchNorm1d(6), count=0)
    cell.register_buffer("total", torch.zeros(6))
    arguments = example()

    def outcome(make):
        monkeypatch.setitem(globals(), "CALLS", 0)
        monkeypatch.setitem(globals(), "SEEN", [])
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        own, given = copy.deepcopy((cell, arguments))
        own.ticks, run = itertools.count(), make(own)
        results = [run(*given) for _ in range(6)]
        effects = own.count, CALLS, len(SEEN), len(capsys.readouterr().out)
        return results, given, own.state_dict(), effects

    with pytest.warns(RuntimeWarning, match=word) as said:
        found = outcome(ak.Recurrent)
    assert len(said) == 1
    # What shows only in the results is put down to the cell's `forward`.
    assert f"{common.__file__ if name == 'a neighbour' else __file__}:" in str(said[0].message)
    expected = outcome(lambda cell: lambda *given: plain_loop(cell, *given))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("wrong", "word"),
    [(lambda x: x.sigmoid(), "results"), (lambda x: x * x.sigmoid().detach(), "gradients")],
)
def test_the_first_call_is_checked_against_the_loop(wrong, word, monkeypatch):
    monkeypatch.setitem(rules.RULES, "silu", wrong)
    layer = ak.Recurrent(Cell(lambda cell, x, h: (F.silu(h + x),) * 2))
    with pytest.warns(RuntimeWarning, match=f"fused {word}.* differ"):
        layer(*example())
    assert_like_the_loop(layer, *example(), fused=False)


def test_compiling_leaves_no_trace_of_its_own():
    layer, calls = ak.Recurrent(ak.Zoneout(nn.GRUCell(6, 6), 0.5)), []
    layer.cell.cell.weight_hh.register_hook(calls.append)
    arguments, outputs = example(), []
    for _ in range(2):
        torch.manual_seed(1)
        outputs.append(layer(*arguments)[0])
    assert outputs[0].equal(outputs[1])
    assert not calls
    assert all(weight.grad is None for weight in layer.parameters())


def test_the_garbage_collector_is_not_taken_for_the_cell(request):
    thresholds, times = gc.get_threshold(), []
    request.addfinalizer(lambda: (gc.set_threshold(*thresholds), gc.callbacks.pop()))
    gc.callbacks.append(lambda *_: times.append(time.time()))
    gc.set_threshold(5, 10**6)
    assert_like_the_loop(ak.Recurrent(Tunable()), *example())
    assert times
    assert gc.isenabled()


def test_a_cell_that_counts_while_it_trains_is_fused_in_eval_mode():
    def step(cell, x, h):
        cell.count += cell.training
        return h + x, h + x

    layer = ak.Recurrent(Cell(step, count=0))
    with pytest.warns(RuntimeWarning, match="side effect on count"):
        [layer(*example()) for _ in range(6)]
    assert_like_the_loop(layer.eval(), *example())


def test_a_single_step_runs_the_cell_itself():
    assert_like_the_loop(ak.Recurrent(Tunable()), *example(steps=1), fused=False)


def test_an_index_that_changes_is_seen():
    cell = Cell(lambda cell, x, h: (h[:, cell.order] + x,) * 2, order=torch.arange(6))
    layer, arguments = ak.Recurrent(cell), example()
    assert_like_the_loop(layer, *arguments)
    cell.order.copy_(cell.order.roll(1))
    assert_like_the_loop(layer, *arguments)


def test_a_cell_raises_its_own_error():
    layer = ak.Recurrent(nn.GRUCell(5, 6))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeError, match="input_size"):
            layer(*example())
