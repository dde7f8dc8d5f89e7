"""Frozen linear layers: their accuracy, their gradients, and how they follow their weights."""

import copy
import gc
import weakref

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.adoption import packing
from absa_kernels.core import replay
from absa_kernels.ops.recurrent.base import STACKS
from tests.kernels.dropin.converted import backends_of

BOUNDS = {None: 1e-5, torch.bfloat16: 0.005, torch.int8: 0.015}


@pytest.fixture(autouse=True)
def _pack_small_layers(monkeypatch):
    monkeypatch.setattr(packing, "_SMALL", 1 << 13)


def error(found, exact):
    return float((found - exact).detach().norm() / exact.detach().norm())


def twins(dtype, width=160, columns=130, conv1d=False):
    """The layer comes after an embedding, so it is not the model's first product."""
    if conv1d:
        from transformers.pytorch_utils import Conv1D
    stock = Conv1D(columns, width) if conv1d else nn.Linear(width, columns)
    model = nn.ModuleList([nn.Embedding(1, 1), copy.deepcopy(stock)])
    return stock, ak.freeze(model.eval(), dtype)[1]


@pytest.mark.parametrize("dtype", BOUNDS, ids=str)
@settings(max_examples=12)
@given(
    rows=st.integers(1, 300),
    sizes=st.tuples(st.integers(128, 300), st.integers(128, 300), st.booleans()),
    count=st.integers(1, 3),
)
def test_a_row_is_right_and_the_same_in_any_batch(threads, dtype, rows, sizes, count):
    stock, layer = twins(dtype, *sizes)
    x = torch.randn(rows, sizes[0]) ** 3 / 4
    with torch.no_grad(), ak.use_backend("native") as ran:
        threads(count)
        output = layer(x)
        threads(1)
        assert torch.equal(output, torch.cat([layer(part) for part in x.split(7)]))
        assert torch.equal(output[-1], layer(x[-1]))
    assert ran == {"native"}
    assert error(output, stock(x)) < BOUNDS[dtype]


@pytest.mark.parametrize("sizes", [(30,), (30, 60), (3000, 40)])
def test_outlying_features_do_not_harm_int8(sizes):
    """The error is measured against what the ordinary features add to the output."""
    stock, layer = twins(torch.int8, 384, 128)
    ordinary = torch.randn(20, 384)
    x = ordinary.clone()
    x[:, : len(sizes)] = torch.tensor(sizes)
    rounded = stock.weight[:, : len(sizes)].bfloat16() - stock.weight[:, : len(sizes)]
    expected = stock(x) + x[:, : len(sizes)] @ rounded.T
    assert (layer(x) - expected).norm() < 0.015 * stock(ordinary).norm()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4, 1e9])
def test_weights_with_long_tails_are_kept_wider(scale):
    stock, layer = twins(torch.int8)
    with torch.no_grad():
        stock.weight.normal_().diagonal().fill_(6)
        stock.bias.zero_()
    layer.load_state_dict(stock.state_dict())
    x = scale * torch.randn(9, 160)
    assert error(layer(x), stock(x)) < 0.001


@pytest.mark.parametrize("odd", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_alone(odd):
    layer, x = twins(torch.int8)[1], torch.randn(3, 160)
    x[1, 5] = odd
    assert layer(x).isfinite().float().mean(1).tolist() == [1, 0, 1]


def test_the_first_product_keeps_the_detail_of_raw_features():
    stock, kelvin = nn.Sequential(nn.Linear(128, 128)).eval(), 290 + torch.randn(9, 128)
    layer = ak.freeze(copy.deepcopy(stock), torch.int8)
    assert error(layer(kelvin).diff(dim=0), stock(kelvin).diff(dim=0)) < 0.001


WRITES = {
    "counted": lambda layer: layer.weight[3, 4].add_(9),
    "data": lambda layer: layer.weight.data.mul_(2),
    "one row": lambda layer: layer.weight.data[77].fill_(1),
    "one column": lambda layer: layer.weight.data[:, 151].fill_(1),
    "one bias": lambda layer: layer.bias.data[101].fill_(9),
    "bias": lambda layer: layer.bias.data.add_(1),
    "no bias": lambda layer: setattr(layer, "bias", None),
    "new data": lambda layer: setattr(layer.weight, "data", layer.weight.data.flip(0)),
    "new weight": lambda layer: setattr(layer, "weight", nn.Parameter(-layer.weight)),
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "loaded": lambda layer: layer.load_state_dict({k: -v for k, v in layer.state_dict().items()}),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("dtype", [None, torch.int8], ids=str)
def test_it_follows_its_weights(write, dtype):
    layers, x = twins(dtype), torch.randn(20, 160)
    with torch.no_grad(), ak.use_backend("native"):
        assert backends_of(lambda: [layers[1](x) for _ in range(3)]) == {"native"}
        for layer in layers:
            WRITES[write](layer)
        for _ in range(3):
            assert error(layers[1](x), layers[0](x)) < BOUNDS[dtype]


def test_a_repeated_call_notices_what_has_changed_around_it():
    (stock, layer), x = twins(torch.int8), torch.randn(160, 160)
    with torch.no_grad():
        for rows in [x, x.T] * 3:
            assert error(layer(rows), stock(rows)) < BOUNDS[torch.int8]
        with torch.autocast("cpu"):
            assert layer(x).dtype == torch.bfloat16
        with ak.use_backend("torch"):
            assert torch.equal(layer(x), stock(x))
    assert layer(x).requires_grad


def test_it_follows_a_fused_optimiser_that_changes_one_weight():
    layer, x = twins(torch.int8)[1], torch.eye(160)[5]
    layer(x)[9].backward()
    layer.bias.grad = None
    with torch.no_grad():
        before = layer(x)[9]
        torch.optim.Adam(layer.parameters(), 1.0, fused=True).step()
        assert_close(layer(x)[9], before - 1, rtol=0, atol=0.01)


def test_freeze_and_revert_leave_the_mode_alone():
    model = ak.revert(ak.freeze(nn.TransformerEncoderLayer(128, 4, 128), torch.int8))
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize("conv1d", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_gradients_are_the_float_layers(conv1d, training):
    x, found = torch.randn(5, 160, requires_grad=True), []
    for layer in twins(torch.int8, conv1d=conv1d):
        output = layer.train(training)(x).add_(1)
        found.append([output, *torch.autograd.grad(output.sum(), [x, *layer.parameters()])])
    assert torch.equal(found[0][0], found[1][0]) == training
    assert_close(found[0][1:], found[1][1:])


def test_a_layer_remembers_few_kinds_of_call(monkeypatch):
    monkeypatch.setattr(packing, "_MOST_KINDS", 4)
    (stock, layer), x = twins(torch.int8), torch.randn(9, 160)
    with torch.no_grad():
        for rows in range(1, 10):
            outputs = [layer(x[:rows]) for _ in range(replay.PATIENCE + 1)]
            assert torch.equal(outputs[0], outputs[-1])
            assert len(STACKS[id(layer)].replays) <= 4
        for each in stock, layer:
            each.weight[3:9] = 1
        assert error(layer(x), stock(x)) < BOUNDS[torch.int8]


def test_half_precision_weights_run_in_int8():
    stock, x = nn.Linear(128, 128).bfloat16().eval(), torch.randn(4, 128).bfloat16()
    layer = ak.freeze(copy.deepcopy(stock), torch.int8)
    assert backends_of(lambda: assert_close(layer(x), stock(x), rtol=0, atol=0.02)) == {"native"}
    with pytest.raises(ValueError, match=r"the model cannot be frozen in torch.int8.*float64"):
        ak.freeze(stock.double(), torch.int8)


def test_an_example_widens_linear_layers_too():
    stock, x = (
        nn.Sequential(*[nn.Linear(128, 128, bias=False) for _ in range(6)]),
        torch.randn(9, 128),
    )
    assert error(ak.freeze(copy.deepcopy(stock.eval()), torch.int8)(x), stock(x)) > 0.01
    model = ak.freeze(copy.deepcopy(stock), torch.int8, example=lambda model: model(x))
    assert 0.003 < error(model(x), stock(x)) <= 0.01


def test_deleting_a_layer_frees_its_weights_at_once():
    layer = ak.freeze(nn.Linear(128, 128))
    memory = weakref.ref(layer.weight.untyped_storage())
    gc.disable()
    try:
        del layer
        assert memory() is None
    finally:
        gc.enable()
