"""What scripts do with an `nn.LSTM` besides calling it."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import absa_kernels as ak
from tests.kernels.dropin.model import assert_close, gradients

OPTIONS = {"num_layers": 2, "bidirectional": True}
X = torch.linspace(-1, 1, 4 * 3 * 5).view(4, 3, 5)


def pair(**options):
    modules = []
    for kind in ak.LSTM, nn.LSTM:
        torch.manual_seed(1)
        modules.append(kind(5, 5, **OPTIONS | options))
    return modules


def run(lstm):
    return gradients(lambda: lstm(X)[0], lstm.parameters())


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"proj_size": 2}], ids=str)
def test_the_same_seed_gives_the_same_state_dict(options):
    ours, stock = pair(**options)
    assert list(ours.state_dict()) == list(stock.state_dict())
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
    assert repr(ours) == repr(stock)


@pytest.mark.parametrize("kinds", [(ak.LSTM, nn.LSTM), (nn.LSTM, ak.LSTM)])
def test_state_dict_loads_both_ways(kinds):
    source, destination = (kind(5, 5, **OPTIONS) for kind in kinds)
    destination.load_state_dict(source.state_dict())
    destination.flatten_parameters()
    assert_close(run(destination), run(source))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent(clone):
    ours, stock = pair()
    twin = clone(ours)
    nn.init.zeros_(ours.weight_hh_l0)
    assert_close(run(twin), run(stock))


def tie(lstm):
    lstm.weight_hh_l0_reverse = lstm.weight_ih_l0 = lstm.weight_hh_l0


@pytest.mark.parametrize(
    "change",
    [
        tie,
        lambda lstm: parametrizations.weight_norm(lstm, "weight_hh_l0"),
        lambda lstm: prune.l1_unstructured(lstm, "weight_hh_l1", 0.5),
    ],
)
def test_tied_and_computed_weights(change):
    ours, stock = pair()
    change(ours), change(stock)
    assert_close(run(ours), run(stock))


def test_dropout_falls_between_layers_and_only_in_training():
    ours, stock = pair(dropout=1.0)
    assert_close(ours(X), stock(X))
    assert_close(ours.eval()(X), stock.eval()(X))
    half, _ = pair(dropout=0.5)
    assert not torch.equal(half(X)[0], half(X)[0])


def test_a_large_dropout_between_layers_is_hashed():
    layers, x = ak.LSTM(8, 8, 2, dropout=0.3), torch.randn(32, 64, 8, requires_grad=True)
    first, second = nn.LSTM(8, 8), nn.LSTM(8, 8)
    for index, layer in enumerate([first, second]):
        layer.load_state_dict({n: getattr(layers, f"{n[:-1]}{index}") for n in layer.state_dict()})
    found = []
    for run in layers, lambda x: second(ak.dropout(first(x)[0], 0.3)):
        torch.manual_seed(0)
        found.append([output := run(x)[0], *torch.autograd.grad(output.sum(), x)])
    assert_close(*found)


def test_convert_swaps_in_place_and_keeps_the_parameters():
    class Custom(nn.LSTM):
        pass

    plain, normed, calls = nn.LSTM(5, 5, **OPTIONS), nn.LSTM(5, 5), []
    parametrizations.weight_norm(normed, "weight_hh_l0")
    plain.register_forward_hook(lambda *_: calls.append(1))
    model = nn.ModuleList([nn.Sequential(plain), plain, normed, Custom(2, 2)])
    parameters, before = list(model.parameters()), [run(plain), run(normed)]

    assert ak.convert(model) is model
    assert [isinstance(m, ak.LSTM) for m in (model[0][0], *model[1:])] == [True] * 4
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    with ak.use_backend(None) as ran:
        assert_close([run(model[1]), run(model[2])], before)
    assert ran == {"native"}
    assert len(calls) == 2
    parametrize.remove_parametrizations(normed, "weight_hh_l0")
    assert type(normed) is nn.LSTM
