"""The narrow types on input and weights that are not of unit size, and `example`."""

import copy
import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import absa_kernels as ak
from tests.kernels.test_freeze import error, frozen, target  # noqa: F401

narrow = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8], ids=str)


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@narrow
@pytest.mark.usefixtures("target")
@given(
    kind=st.sampled_from([nn.LSTM, nn.GRU]),
    features=st.lists(
        st.tuples(st.integers(-6, 6), st.sampled_from([0, 0, 0, 30, 300, 10_000])),
        min_size=2,
        max_size=40,
    ),
)
def test_features_in_any_units_and_about_any_mean(dtype, kind, features):
    """The float function is that of an ordinary layer on standardised features."""
    torch.manual_seed(0)
    exponents, means = torch.tensor(features).float().T
    stock, x = kind(len(features), 32), torch.randn(12, 9, len(features))
    stock.bias_ih_l0 -= stock.weight_ih_l0 @ means
    stock.weight_ih_l0 /= 10**exponents
    x = (x + means) * 10**exponents
    assert error(frozen(stock, dtype)(x), stock(x)) < 0.02


@narrow
@pytest.mark.usefixtures("target")
def test_a_power_spectrum_whose_loud_bands_come_and_go(dtype):
    stock, x = nn.LSTM(40, 64), torch.randn(30, 4, 40).mul(3).exp()
    stock.weight_ih_l0 *= torch.randn(256, 40).mul(2).exp() / 10
    assert error(frozen(stock, dtype)(x), stock(x)) < 0.02


@pytest.mark.usefixtures("target")
def test_an_infinite_input_saturates_its_gates():
    stock, x = nn.LSTM(8, 16), torch.randn(5, 2, 8)
    x[1, 0, 3] = torch.inf
    assert error(frozen(stock, torch.int8)(x), stock(x)) < 0.01


@pytest.mark.usefixtures("target")
def test_outliers_among_the_weights():
    """Each row has one large weight, on a unit that is nearly always zero."""
    stock, x = nn.LSTM(8, 256, bias=False), torch.randn(20, 4, 8)
    stock.weight_hh_l0 *= 3
    stock.weight_hh_l0.scatter_(1, torch.arange(1024)[:, None] % 128, 200.0)
    for weight in stock.weight_ih_l0, stock.weight_hh_l0:
        weight[512 : 512 + 128] = 0
    assert error(frozen(stock, torch.int8)(x), stock(x)) < 0.01


class Difference(nn.Module):
    """The small difference of two large outputs, beside a layer that does not matter."""

    def __init__(self):
        super().__init__()
        self.first, self.idle, self.norm = nn.LSTM(8, 32, 2), nn.GRU(8, 32), nn.BatchNorm1d(4)
        self.second = copy.deepcopy(self.first)
        for weight in self.second.parameters():
            weight += torch.randn_like(weight) / 300

    def forward(self, x):
        x = nn.functional.dropout(self.norm(x), 0.1)
        return {"y": self.first(x)[0] - self.second(x)[0] + self.idle(x)[0] / 1000, "loss": None}


@narrow
@pytest.mark.parametrize("takes_model", [False, True])
def test_an_example_widens_the_sensitive_weights_and_no_others(dtype, takes_model):
    stock, (x, other) = Difference(), torch.randn(2, 20, 4, 8)
    model = copy.deepcopy(stock)
    ak.freeze(model, dtype, example=(lambda m: m(x)) if takes_model else lambda: model(x))
    assert model.norm.training
    assert not model.norm.num_batches_tracked

    def output(each):
        torch.manual_seed(1)
        return each.eval()(other)["y"]

    assert error(output(frozen(stock, dtype)), output(stock)) > 0.02
    assert error(output(model), output(stock)) < 0.015
    assert torch.equal(output(copy.deepcopy(model)), output(model))
    assert torch.equal(model.idle(x)[0], frozen(stock.idle, dtype)(x)[0])


@dataclasses.dataclass
class Result:
    logits: torch.Tensor


OUTPUTS = {
    "dataclass": lambda y: (Result(y), 4),
    "strings": lambda y: {"text": [f"{v:.3f}" for v in y.flatten().tolist()], "n": 80},
    "masked": lambda y: y.masked_fill(torch.arange(32) < 3, -1e9),
    "numpy": lambda y: y.numpy()[::-1],
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_an_example_may_return(kind):
    stock, x = Difference().eval(), torch.randn(20, 4, 8)
    model = ak.freeze(copy.deepcopy(stock), torch.int8, example=lambda m: OUTPUTS[kind](m(x)["y"]))
    found = []
    for each in model, stock:
        torch.manual_seed(1)
        found.append(each(x)["y"])
    assert error(*found) < 0.015


def test_an_example_restores_modes_by_the_method_that_a_layer_overrides():
    class Merging(nn.Identity):
        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    model = nn.Sequential(Merging(), nn.GRU(8, 4))
    assert not ak.freeze(model, torch.int8, example=lambda m: m(torch.ones(3, 8)))[0].merged


def test_an_example_that_cannot_be_compared_is_named_and_freezes_nothing():
    layer, x, calls = nn.GRU(8, 4), torch.randn(5, 8), []
    for example, kind, message in (
        (x, TypeError, "must be a function"),
        (lambda: print(end=""), ValueError, "must return"),
        (lambda: (layer(x), object()), ValueError, "return the tensors or labels"),
        (lambda: copy.deepcopy(layer)(x), ValueError, "this very model"),
        (lambda: calls.append(1) or layer(x * len(calls)), ValueError, "same output each time"),
    ):
        with pytest.raises(kind, match=message):
            ak.freeze(layer, torch.int8, example=example)
        with torch.enable_grad():
            assert layer.training
            assert layer(x)[0].requires_grad
