"""Whatever worked on a model before `convert` works after it, and `revert` undoes it."""

import copy
import gc
import io
import os
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

import absa_kernels as ak
from tests.kernels.dropin.converted import (
    KINDS,
    LAYERS,
    HalvedGRU,
    HalvedLSTM,
    X,
    backends_of,
    layer_of,
    twins,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)


@pytest.mark.parametrize("kind", KINDS)
def test_convert_and_revert_keep_the_objects(kind):
    stock, model = twins(kind)
    layer, parameters = layer_of(model), list(model.parameters())
    assert type(layer) is kind
    assert [isinstance(layer, getattr(ak, k.__name__)) for k in KINDS] == [k is kind for k in KINDS]
    assert backends_of(lambda: assert_close(model(X), stock(X))) == {"native"}

    assert ak.revert(model) is model
    assert layer_of(model) is layer
    assert not isinstance(layer, getattr(ak, kind.__name__))
    assert vars(layer).keys() == vars(layer_of(stock)).keys()
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert backends_of(lambda: assert_close(model(X), stock(X), rtol=0, atol=0)) == set()


class HalvedCell(nn.GRUCell):
    def forward(self, x):
        return super().forward(x[0]) / 2


class WithoutRecurrence(nn.LSTM):
    """Edits the list that the stock `forward` reads, as some weight dropout does."""

    def forward(self, x):
        self._flat_weights[1] = self.weight_hh_l0 * 0
        return super().forward(x)[0]


class Registered(nn.GRU):
    def __init_subclass__(cls, *, name):
        cls.name = name

    def forward(self, x):
        return super().forward(x)[0]


class ByName(nn.LSTM):
    def forward(self, x):
        return nn.LSTM.forward(self, x)[0]


class Negated(nn.GRU):
    def forward(self, x):
        return -super().forward(x)[0], None


class Diamond(HalvedGRU, Negated):
    def __getstate__(self):
        return (super().__getstate__(),)

    def __setstate__(self, state):
        super().__setstate__(*state)


SUBCLASSES = [ByName, Diamond, HalvedLSTM, HalvedGRU, HalvedCell, WithoutRecurrence, Registered]


@pytest.mark.parametrize("kind", SUBCLASSES)
def test_a_subclass_keeps_its_class_and_its_forward(kind):
    stock, layer = kind(6, 4), kind(6, 4)
    layer.load_state_dict(stock.state_dict())
    ak.convert(ak.convert(layer))
    for each in layer, pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer):
        assert type(each) is kind
        assert repr(each) == repr(stock)
        assert backends_of(lambda each=each: assert_close(each(X), stock(X))) == {"native"}
    for each in stock, ak.revert(layer):
        assert backends_of(lambda each=each: each(X)) == set()


def test_revert_keeps_parametrizations():
    layer = ak.convert(parametrizations.weight_norm(nn.GRU(6, 4), "weight_hh_l0"))
    expected = layer(X)
    assert backends_of(lambda: assert_close(ak.revert(layer)(X), expected)) == set()
    assert type(nn.utils.parametrize.remove_parametrizations(layer, "weight_hh_l0")) is nn.GRU


class Flagged(nn.GRU):
    _fusion = True


@pytest.mark.parametrize(
    ("kind", "dtype", "reason"),
    [
        (Flagged, torch.float32, "attribute _fusion"),
        (nn.LSTM, torch.complex64, "complex"),
    ],
)
def test_layers_that_converting_would_break_are_left_alone(kind, dtype, reason):
    layer = kind(6, 4, dtype=dtype)
    expected = layer(X.to(dtype))
    with pytest.warns(UserWarning, match=reason):
        ak.freeze(layer)
    assert_close(layer(X.to(dtype)), expected)


def test_convert_says_what_it_left_alone_and_why():
    class OwnArithmetic(nn.LSTM):
        def forward(self, x):
            return x @ self.weight_ih_l0.T

    class Unsorted(nn.GRU):
        def permute_hidden(self, hx, permutation):
            return hx

    patched = nn.GRU(2, 2)
    patched.forward = patched.forward
    left = {
        "plain": (nn.RNN(2, 2), "LSTMs and GRUs only"),
        "own": (OwnArithmetic(2, 2), "does not call PyTorch's"),
        "unsorted": (Unsorted(2, 2), "permute_hidden"),
        "patched": (patched, "replaced on the instance"),
        "scripted": (torch.jit._script.script(nn.GRUCell(2, 2)), "TorchScript"),  # private in 2.16
    }
    model = nn.ModuleDict({name: layer for name, (layer, _) in left.items()})
    kinds = list(map(type, model.values()))
    with pytest.warns(UserWarning, match="left these layers alone") as caught:
        ak.convert(model)
    lines = str(caught[0].message).splitlines()[1:]
    for line, (name, (_, reason)) in zip(lines, left.items(), strict=True):
        assert line.strip().startswith(name)
        assert reason in line
    assert list(map(type, model.values())) == kinds


@pytest.mark.parametrize("kind", [*KINDS, HalvedLSTM, ak.LSTM])
@pytest.mark.parametrize("dtype", ["converted", None, torch.int8], ids=str)
def test_the_allowlist_of_the_stock_layer_loads_it(kind, dtype):
    layer = ak.convert(kind(6, 4)) if dtype == "converted" else ak.freeze(kind(6, 4), dtype)
    expected, file = layer(X[0]), io.BytesIO()
    torch.save(layer, file)
    with torch.serialization.safe_globals([kind]):
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert backends_of(lambda: assert_close(loaded(X[0]), expected, rtol=0, atol=0)) == {"native"}


def test_a_saved_layer_loads_without_this_package_and_is_fused_with_it(tmp_path):
    layer = nn.LSTM(6, 4)
    expected = layer(X)[0].detach()
    torch.save((ak.freeze(layer, torch.int8), X, expected), tmp_path / "layer.pt")
    script = """if True:
        import sys, torch
        with torch.serialization.safe_globals([torch.nn.LSTM]):
            layer, x, expected = torch.load("layer.pt")
        torch.testing.assert_close(layer(x)[0], expected)
        assert "absa_kernels" not in sys.modules

        forward = torch.nn.LSTM.forward
        import absa_kernels as ak
        assert torch.nn.LSTM.forward is forward
        with ak.use_backend(None) as ran:
            torch.load("layer.pt", weights_only=False)[0](x)
        assert ran == {"native"}"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        check=True,
        env=os.environ | {"PYTHONPATH": str(Path(ak.__file__).parents[1])},
    )


@pytest.mark.parametrize("adopt", [ak.convert, ak.freeze])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: m._replicate_for_data_parallel()]
)
def test_a_copy_runs_on_its_own_weights(adopt, clone):
    layer, other = adopt(nn.GRU(6, 4)), nn.GRU(6, 4)
    layer(X)
    twin = clone(layer)
    twin._parameters = dict(other._parameters)
    assert backends_of(lambda: assert_close(twin(X), other(X))) == {"native"}


@pytest.mark.parametrize("adopt", [ak.convert, ak.freeze])
def test_a_clone_of_the_attributes_runs_on_its_own_weights(adopt):
    """Libraries for meta-learning make these."""
    layer, other, clone = adopt(nn.GRU(6, 4)), nn.GRU(6, 4), object.__new__(HalvedGRU)
    layer(X)
    vars(clone).update(vars(layer), _parameters=other._parameters)
    assert backends_of(lambda: assert_close(clone(X), other(X)[0] / 2)) == {"native"}


@pytest.mark.parametrize("adopt", [ak.convert, ak.freeze])
def test_deleting_a_layer_frees_its_weights_at_once(adopt):
    layer = adopt(nn.LSTM(6, 4))
    layer(X)
    memory = weakref.ref(layer.weight_hh_l0.untyped_storage())
    gc.disable()
    try:
        del layer
        assert memory() is None
    finally:
        gc.enable()


def test_a_wrapper_of_forward_outlives_revert():
    layer = ak.convert(nn.GRU(6, 4))
    expected, inner = layer(X)[0], layer.forward
    layer.forward = lambda x: -inner(x)[0]
    assert backends_of(lambda: assert_close(ak.revert(layer)(X), -expected)) == set()


def test_a_converted_layer_takes_lengths():
    (_, model), (_, own) = twins(nn.LSTM), twins(nn.LSTM, own=True)
    own.load_state_dict(model.state_dict())
    assert_close(*(layer_of(each)(X, lengths=[2, 5, 0]) for each in (model, own)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [2, 40])
@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16])
def test_autocast_gives_the_dtypes_that_stock_gives(kind, length, given):
    stock, x = kind(6, 4), torch.randn(length, 3, 6, dtype=given)
    x, layer = x if kind in LAYERS else x[:, 0], ak.convert(copy.deepcopy(stock))
    with torch.autocast("cpu", torch.bfloat16), torch.backends.mkldnn.flags(enabled=False):
        found, expected = layer(x), stock(x)
    if kind is nn.LSTM:  # oneDNN's, which some processors cannot run
        expected = torch.utils._pytree.tree_map(lambda t: t.bfloat16(), expected)
    assert_close(found, expected, rtol=0, atol=2**-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_auto_calls_the_stock_layer_where_that_is_faster(kind, dtype):
    stock, model = (each.to(dtype) for each in twins(kind))
    x = X.to(dtype)
    assert backends_of(lambda: assert_close(model(x), stock(x), rtol=0, atol=0)) == {"torch"}
    with pytest.raises(TypeError, match="hx"):
        layer_of(model)(x[0], 1)
