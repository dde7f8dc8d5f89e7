"""A frozen layer follows its weights, however they are written."""

import copy
import os

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.optim.swa_utils import AveragedModel
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.core import packed
from absa_kernels.ops.recurrent import frozen

X = torch.linspace(-2, 2, 4 * 3 * 20).sin().view(4, 3, 20)


def replace_data(weight):
    weight.data = weight.data.flip(0)


def replace_data_with_a_view(weight):
    weight.data = torch.stack([weight.data * 2, weight.data], -1)[..., 0]


def prune_through_data(weight):
    smallest = weight.abs() <= weight[weight != 0].abs().quantile(0.1)
    weight.data[smallest] = 0


WRITES = {
    "copy": lambda w: w.copy_(w.roll(1, 0)),
    "one element": lambda w: w[-1:].add_(3),
    "data": lambda w: w.data.mul_(-1.5),
    "slightly through data": lambda w: w.data.mul_(1.001),
    "clamp through data": lambda w: w.data.clamp_(max=float(w.max()) * 0.9),
    "a gate through data": lambda w: w.data[len(w) // 4 : len(w) // 2].add_(1),
    "numpy": lambda w: w.detach().numpy().__imul__(0.5),
    "prune through data": prune_through_data,
    "new data": replace_data,
    "a view as data": replace_data_with_a_view,
    "shared, then data": lambda w: w.share_memory_().data.add_(0.1),
}


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def packings(monkeypatch):
    calls, pack = [], frozen.pack
    monkeypatch.setattr(frozen, "pack", lambda *given: calls.append(1) or pack(*given))
    return calls


@given(
    kind=st.sampled_from([nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell, ak.LSTM]),
    dtype=st.sampled_from([None, torch.bfloat16, torch.int8]),
    writes=st.lists(st.tuples(st.sampled_from(sorted(WRITES)), st.integers(0, 99)), max_size=8),
)
def test_after_any_writes_it_gives_what_freezing_anew_gives(kind, dtype, writes):
    torch.manual_seed(0)
    cell = "Cell" in kind.__name__
    layer, x = ak.freeze(kind(20, 24) if cell else kind(20, 24, 2), dtype), X[0] if cell else X
    weights = list(layer.parameters())
    for write, index in writes:
        state = layer(x) if cell else layer(x)[1]
        layer(x, state)  # so that the next call is a known one
        WRITES[write](weights[index % len(weights)])
        assert_close(layer(x, state), copy.deepcopy(layer)(x, state), rtol=0, atol=0)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("options", [{}, {"lengths": [4, 4, 4]}], ids=["known", "lengths"])
def test_each_kind_of_write(write, options):
    stock = nn.LSTM(20, 24, bidirectional=True, proj_size=8)
    layer = ak.freeze(copy.deepcopy(stock))
    for name in "weight_hh_l0_reverse", "bias_ih_l0", "weight_hr_l0":
        layer(X, **options)
        for each in layer, stock:
            WRITES[write](getattr(each, name))
        assert_close(layer(X, **options), stock(X))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_to_a_weight_that_is_nearly_all_zeros(dtype):
    layer, x = nn.GRU(20, 200).to(dtype), X.to(dtype)
    layer.weight_hh_l0.mul_(torch.rand(600, 200) < 0.02)
    ak.freeze(layer)(x)
    layer.weight_hh_l0.data.mul_(8)
    assert_close(layer(x), copy.deepcopy(layer)(x), rtol=0, atol=0)


def test_a_layer_made_in_inference_mode():
    with torch.inference_mode():
        stock = nn.GRU(20, 9)
        layer = ak.freeze(copy.deepcopy(stock))
        for _ in range(2):
            assert_close(layer(X), stock(X))
            for each in layer, stock:
                each.weight_hh_l0.mul_(2)


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("how", ["to", "load_state_dict", "a new parameter"])
def test_these_pack_again_whatever_went_unseen(how, inference):
    with torch.inference_mode(inference), torch.no_grad():
        layer = ak.freeze(nn.LSTM(20, 64), torch.int8)
        layer(X)
        layer.weight_ih_l0.data[130:132] *= 0.5
        if how == "a new parameter":
            layer.bias_hh_l0 = nn.Parameter(layer.bias_hh_l0.clone())
        else:
            layer.to("cpu") if how == "to" else layer.load_state_dict(layer.state_dict())
        assert_close(layer(X), copy.deepcopy(layer)(X), rtol=0, atol=0)


@pytest.mark.parametrize("write", ["copy", "data"])
def test_a_write_during_packing_is_seen_in_the_next_call(write, monkeypatch):
    layer, fill = nn.GRUCell(20, 9), packed.absa_packed_fill
    with monkeypatch.context() as patch:
        patch.setattr(
            packed, "absa_packed_fill", lambda *a: (fill(*a), WRITES[write](layer.weight_hh))
        )
        ak.freeze(layer)
    h = layer(X[0])
    assert_close(layer(X[0], h), copy.deepcopy(layer)(X[0], h), rtol=0, atol=0)


@pytest.mark.parametrize("cell", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_light_pruning_is_seen_by_a_call_on_many_tokens(cell, seed):
    torch.manual_seed(seed)
    layer = ak.freeze((ak.Recurrent(nn.GRUCell(64, 128)) if cell else nn.GRU(64, 128)).eval())
    x, (_, weight, *_) = torch.randn(100, 16, 64), layer.parameters()
    with torch.no_grad():
        layer(x, None)
        weight.data.mul_(torch.rand_like(weight) > 0.02)
        assert_close(layer(x, None), copy.deepcopy(layer)(x, None), rtol=0, atol=0)


def test_an_averaged_model():
    stock = nn.LSTM(20, 9)
    averages = AveragedModel(stock), ak.freeze(AveragedModel(stock))
    for _ in range(3):
        stock.reset_parameters()
        for average in averages:
            average.update_parameters(stock)
        assert_close(*[average(X) for average in averages])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_write_by_another_process():
    stock = nn.LSTM(20, 9).share_memory()
    layer = ak.freeze(copy.copy(stock))
    before = layer(X)
    if (child := os.fork()) == 0:
        stock.weight_ih_l0.neg_()
        os._exit(0)
    os.waitpid(child, 0)
    assert not torch.equal(layer(X)[0], before[0])
    assert_close(layer(X), stock(X))


float32_and_int8 = pytest.mark.parametrize(
    ("dtype", "close"),
    [(None, {}), (torch.int8, {"rtol": 0, "atol": 0.01})],
    ids=["float32", "int8"],
)


@float32_and_int8
def test_pruning_again_packs_only_what_changed(packings, dtype, close):
    stock = nn.LSTM(20, 9)
    layer = ak.freeze(copy.deepcopy(stock), dtype)
    for _ in range(3):
        for each in layer, stock:
            prune.l1_unstructured(each, "weight_ih_l0", 0.3)
        for _ in range(3):
            assert_close(layer(X), stock(X), **close)
    assert len(packings) == (2 + 3 if dtype else 2)


@float32_and_int8
def test_a_parametrization(packings, dtype, close):
    layer = ak.freeze(parametrizations.weight_norm(nn.GRU(20, 9), "weight_hh_l0"), dtype)
    stock = ak.revert(copy.deepcopy(layer))
    for _ in range(2):
        for each in layer, stock:
            each.parametrizations.weight_hh_l0.original0.data.mul_(2)
        for _ in range(2):
            assert_close(layer(X), stock(X), **close)
    assert len(packings) == (2 + 1 if dtype else 0)


class WeightDrop(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.rnn, self.how = nn.LSTM(20, 9), how
        self.raw = nn.Parameter(self.rnn.weight_hh_l0.clone())

    def forward(self, x):
        dropped = nn.functional.dropout(self.raw, 0.5, self.training)
        if self.how == "parameters":
            self.rnn._parameters["weight_hh_l0"] = dropped
        elif self.how == "list":
            self.rnn._flat_weights[1] = dropped
        else:
            self.rnn.weight_hh_l0.data = dropped.data
        return self.rnn(x)


@pytest.mark.parametrize("how", ["parameters", "list", "data"])
@pytest.mark.parametrize("adopt", [ak.convert, ak.freeze])
def test_weight_dropout_has_a_new_mask_in_each_call_and_none_in_eval(how, adopt):
    stock = WeightDrop(how)
    model = adopt(copy.deepcopy(stock))
    for seed, training in enumerate([False, True, True, False, False]):
        found = []
        for each in model, stock:
            torch.manual_seed(seed)
            found.append(each.train(training)(X))
        assert_close(*found)


def test_a_layer_that_is_made_narrower():
    stock = nn.LSTM(20, 9)
    layer = ak.freeze(copy.deepcopy(stock))
    layer(X)
    for each in layer, stock:
        each.weight_ih_l0.data, each.input_size = each.weight_ih_l0.data[:, :5], 5
    assert_close(layer(X[..., :5]), stock(X[..., :5]))
    layer.input_size = 50
    with pytest.raises(ValueError, match="weight_ih must have shape"):
        layer(torch.ones(4, 3, 50))


def test_unchanged_weights_are_packed_once(packings):
    layer = ak.freeze(nn.LSTM(20, 9), torch.int8)
    for lengths in None, None, [1, 2, 3]:
        layer(X, lengths=lengths)
    assert len(packings) == 2
