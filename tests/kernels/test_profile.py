"""`profile` charges time to the right kind of layer, and changes nothing."""

import pytest
import torch
from torch import nn

import absa_kernels as ak
from absa_kernels.adoption import profiling
from absa_kernels.adoption.marks import mark_of
from absa_kernels.adoption.profiling import Profile, Row


class Clock:
    now = 0.0

    def spend(self, seconds):
        self.now += seconds

    def perf_counter(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(profiling, "time", clock := Clock())
    return clock


def test_each_kind_is_charged_for_its_forward_and_backward(clock):
    class Slow(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: clock.spend(1) or x.clone())
        backward = staticmethod(lambda ctx, grad: clock.spend(2) or grad)

    class Own(nn.Module):
        def forward(self, x):
            return Slow.apply(x)

    class Timed(nn.Linear):
        def forward(self, x):
            clock.spend(8 if mark_of(self) is None else 2)
            return Slow.apply(super().forward(x))

    model = nn.Sequential(Timed(2, 2), Own(), Own(), nn.Tanh())
    found = ak.profile(model, lambda: Slow.apply(model(torch.ones(2))).sum().backward())
    assert (found.before, found.after) == pytest.approx((20, 14))
    assert {row.kind: (round(row.before), round(row.after)) for row in found.rows} == {
        "linear": (11, 5),
        "Own": (6, 6),
        "outside the model": (3, 3),
        "other layers": (0, 0),
    }
    assert str(found).splitlines()[1].split()[::3] == ["linear", "55%", "36%"]


def test_the_time_between_a_layers_steps_of_backward_is_its_own(clock):
    class Own(nn.Linear):
        def forward(self, x):
            (hidden := x * self.bias).register_hook(lambda _: clock.spend(5))
            return hidden.sin()

    model = Own(2, 2)
    found = ak.profile(model, lambda: model(torch.ones(2)).sum().backward() or clock.spend(1))
    assert {row.kind: row.before for row in found.rows} == {"linear": 5, "outside the model": 1}


@pytest.mark.parametrize("adopt", [ak.revert, ak.convert, ak.freeze])
def test_the_model_is_left_as_it_was_even_after_an_error(adopt):
    model = adopt(nn.Sequential(nn.Linear(128, 128), nn.GRU(128, 2)))
    before = [dict(vars(module)) for module in model]
    ak.profile(model, lambda model: model(torch.ones(1, 128)), repeats=1)
    steps = iter([128, 128, 3])
    with pytest.raises(RuntimeError, match="shapes"):
        ak.profile(model, lambda model: model(torch.ones(1, next(steps))))
    assert [vars(module) for module in model] == before
    assert not nn.modules.module._global_forward_hooks


def test_it_says_what_was_left_alone_and_why():
    model = nn.Sequential(nn.Linear(2, 2), nn.RNN(2, 2))
    notes = {row.kind: row.note for row in ak.profile(model, lambda: model(torch.ones(1, 2))).rows}
    assert notes["recurrent"] == "1 × RNN left alone: there are kernels for LSTMs and GRUs only"
    assert not notes["linear"]
    with pytest.raises(TypeError, match="step must be a function"):
        ak.profile(model, torch.ones(1, 2))


def test_gradients_and_statistics_are_left_as_they_were():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), torch.randn(8, 4)
    model[0].bias.grad = torch.ones(4)
    state = {name: value.clone() for name, value in model.state_dict().items()}
    ak.profile(model, lambda: model(x).square().sum().backward(), repeats=1)
    assert model[0].weight.grad is None
    assert model[0].bias.grad.equal(torch.ones(4))
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def test_the_table_owns_up_to_noise():
    rows = [Row("linear", 2, 1, ""), Row("dropout", 0.006, 0.001, "")]
    quiet, noisy = (repr(Profile(2, 1, rows, spread)) for spread in (1.1, 1.8))
    assert "2.00×" in quiet
    assert "6.00×" not in quiet
    assert noisy.startswith(f"{quiet}\nRepeats differed by 80%")
