"""Frozen layers, in each precision and on each instruction set."""

import copy
import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.func import functional_call
from torch.nn.utils import prune
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.backends import native
from absa_kernels.ops.recurrent.base import STACKS
from tests.targets import only

pytestmark = pytest.mark.usefixtures("fenced")
each_precision = pytest.mark.parametrize("dtype", [None, torch.bfloat16, torch.int8], ids=str)
X = torch.linspace(-2, 2, 7 * 3 * 20).sin().view(7, 3, 20)


target = only("native")


def frozen(layer, dtype):
    return ak.freeze(copy.deepcopy(layer), dtype)


def flat(results):
    return torch.cat([t.flatten() for t in torch.utils._pytree.tree_leaves(results)])


def error(found, expected):
    return (flat(found) - flat(expected)).norm() / flat(expected).norm()


@given(
    kind=st.sampled_from(["LSTM", "GRU", "projected"]),
    lengths=st.lists(st.integers(0, 6), max_size=12),
    width=st.integers(8, 80),
    hidden=st.integers(16, 150),
    layers=st.integers(1, 3),
    flags=st.tuples(*[st.booleans()] * 5),
    count=st.integers(1, 3),
)
def test_any_layer(target, threads, kind, lengths, width, hidden, layers, flags, count):
    threads(count)
    bias, batch_first, bidirectional, state, resets = flags
    options = {"proj_size": hidden // 2} if kind == "projected" else {}
    layer = (ak.GRU if kind == "GRU" else ak.LSTM)(
        width, hidden, layers, bias, batch_first, 0.0, bidirectional, **options
    )
    lengths = [*lengths, 6]
    x = torch.randn(*((len(lengths), 7) if batch_first else (7, len(lengths))), width)
    keywords = {"lengths": lengths, "resets": (x[..., 0] > 1) if resets else None}
    with torch.no_grad(), ak.use_backend("torch"):
        hx = layer(x)[1] if state else None
        expected = layer(x, hx, **keywords)
    # Each of a layer's three products rounds both factors, by 2^-9 or 1/254 of a row's range.
    for dtype, each in (None, 1e-6), (torch.bfloat16, 2**-8), (torch.int8, 2 / 254):
        assert error(frozen(layer, dtype)(x, hx, **keywords), expected) <= 3 * layers * each


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
@pytest.mark.parametrize("batched", [False, True])
def test_repeated_calls_give_stock_results(target, kind, batched):
    stock = kind(20, 9)
    layer, cell = frozen(stock, None), "Cell" in kind.__name__
    x, ours, theirs = X[0] if cell else X, None, None
    x = x if batched else x[..., 0, :]
    for step in range(3):
        found, expected = layer(x + step, ours), stock(x + step, theirs)
        assert_close(found, expected)
        ours, theirs = (found, expected) if cell else (found[1], expected[1])


def test_a_repeated_call_is_still_checked():
    stock = nn.LSTM(20, 9)
    layer, (h, c) = frozen(stock, None), torch.randn(2, 1, 3, 9)
    layer(X, (h, c))
    scattered = X.transpose(0, 1).contiguous().transpose(0, 1)
    assert_close(layer(scattered, [torch._neg_view(h), c]), stock(X, (-h, c)))
    assert_close(layer(torch._neg_view(X), (h, c)), stock(-X, (h, c)))
    for x, hx in (
        (X.double(), (h, c)),
        (X, (h, c[:, :2])),
        (X, h),
        (X, (h, None)),
        (X.tolist(), None),
    ):
        with pytest.raises(RuntimeError, match=r"input|hx"):
            layer(x, hx)


def test_packed_ragged_and_half_input():
    layer = ak.GRU(20, 9, bidirectional=True)
    packed = nn.utils.rnn.pack_padded_sequence(X, [2, 7, 4], enforce_sorted=False)
    assert_close(frozen(layer, None)(packed)[1], layer(packed)[1])
    assert_close(frozen(layer, None)(X[:, 0], lengths=[4, 2]), layer(X[:, 0], lengths=[4, 2]))
    layer.bfloat16()
    output = frozen(layer, None)(X.bfloat16())[0]
    assert output.dtype == torch.bfloat16
    assert_close(output, layer.float()(X.bfloat16().float())[0].bfloat16())


def test_int8_results_do_not_depend_on_the_rest_of_the_batch(target):
    layer = ak.freeze(nn.LSTM(20, 33, 2, bidirectional=True), torch.int8)
    others = torch.cat([X * 1e3, X / 1e3, X * torch.nan], 1)
    assert torch.equal(layer(torch.cat([X, others], 1))[0][:, :3], layer(X)[0])


@each_precision
def test_nan_reaches_its_sentence_and_zeros_give_the_biases(target, dtype):
    stock, x = nn.LSTM(20, 9), X * torch.tensor([1, 0, 1e-38])[:, None]
    x[2, 0, 5] = torch.nan
    output = frozen(stock, dtype)(x)[0]
    assert output[:2].isfinite().all()
    assert output[2:, 0].isnan().all()
    assert_close(output[0, 1:], stock(x)[0][0, 1:])


def test_a_frozen_layer_cannot_be_trained():
    layer = ak.freeze(nn.LSTM(20, 9))
    assert not layer(X)[0].requires_grad
    with ak.use_backend("torch") as ran:
        assert not layer(X)[0].requires_grad
    assert ran == {"torch"}
    with pytest.raises(RuntimeError, match=r"frozen.*revert"):
        layer.train()(X)
    assert ak.revert(layer)(X)[0].requires_grad


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
@pytest.mark.parametrize("backend", ["native", "torch"])
def test_a_gradient_passes_through_to_the_input_and_the_state(kind, backend):
    stock, cell = kind(20, 20), "Cell" in kind.__name__
    layer, x = frozen(stock, None), (X[0] if cell else X).clone()

    def twice(module):
        first = module(x)
        return flat(module(x, first if cell else first[1])).square().sum() + x.sum()

    twice(layer)  # so that the next calls are known ones
    x.requires_grad_()
    with ak.use_backend(backend):
        found = [torch.autograd.grad(twice(layer), x, create_graph=True)[0]]
    found.append(torch.autograd.grad(twice(stock), x, create_graph=True)[0])
    assert_close(*found, rtol=1e-4, atol=1e-5)
    assert_close(*[torch.autograd.grad(g.sum(), x) for g in found], rtol=1e-4, atol=1e-4)
    twice(layer).backward()
    assert all(weight.grad is None for weight in layer.parameters())


def test_a_gradient_passes_through_int8_packing_autocast_and_computed_weights():
    stock, x = nn.LSTM(20, 9, 2), X.clone().requires_grad_()
    scale = torch.ones((), requires_grad=True)

    def gradients(layer):
        packed = nn.utils.rnn.pack_padded_sequence(x, [2, 7, 4], enforce_sorted=False)
        weights = {"weight_hh_l1": stock.weight_hh_l1.detach() * scale}
        output = functional_call(layer, weights, (packed,))[0].data
        return torch.autograd.grad(output.float().sum() + scale, (x, scale))

    expected = gradients(stock)
    assert_close(gradients(frozen(stock, torch.int8)), expected)
    with torch.autocast("cpu"):
        assert error(gradients(frozen(stock, None)), expected) < 0.02


def test_a_weight_that_is_tied_to_another_layer_gets_its_whole_gradient():
    stock = nn.ModuleList([nn.GRU(20, 9), nn.Linear(20, 27)])
    stock[1].weight = stock[0].weight_ih_l0
    found = []
    for rnn, dense in frozen(stock, None), stock:
        with torch.no_grad():
            rnn(X)
        found.append(torch.autograd.grad(rnn(X)[0].sum() + dense(X).sum(), dense.weight))
    assert_close(*found)


def test_a_cell_whose_subclass_has_attributes_named_as_a_layers():
    class Cell(nn.LSTMCell):
        num_layers, proj_size, bidirectional, batch_first = 2, 3, True, True

    stock = Cell(20, 9)
    layer = ak.freeze(copy.deepcopy(stock), torch.bfloat16, example=lambda m: m(X[0]))
    for _ in range(2):
        assert_close(layer(X[0]), stock(X[0]))


def test_transforms_and_forward_mode_pass_through():
    stock = nn.GRU(20, 9)
    layer = frozen(stock, None)
    layer(X)
    assert_close(*[torch.func.grad(lambda x, m=m: m(x)[0].sum())(X) for m in (layer, stock)])
    with forward_ad.dual_level():
        x = forward_ad.make_dual(X, X.cos())
        assert_close(*[forward_ad.unpack_dual(m(x)[0]).tangent for m in (layer, stock)])


@each_precision
def test_the_state_dict_stays_in_float_and_loading_packs_again(dtype):
    first, second = (nn.Sequential(nn.GRU(20, 9)) for _ in range(2))
    model = frozen(first, dtype)
    assert_close(model.state_dict(), first.state_dict(), rtol=0, atol=0)
    model(X)
    model.load_state_dict(second.state_dict())
    assert_close(model(X), frozen(second, dtype)(X), rtol=0, atol=0)
    assert_close(model.double()(X.double()), second.double()(X.double()))


class Doubled(nn.GRU):
    def forward(self, x):
        self._flat_weights[1] = 2 * self.weight_hh_l0
        return super().forward(x)


class Wrapped(nn.Module):
    """Sets its layer's weight in each call, as weight dropout does."""

    def __init__(self, *sizes):
        super().__init__()
        self.rnn = nn.GRU(*sizes)
        self.raw = self.rnn._parameters.pop("weight_hh_l0")
        self.rnn.weight_hh_l0 = self.raw.detach().clone()

    def forward(self, x):
        self.rnn.weight_hh_l0 = self.raw.clone()
        return self.rnn(x)


def pruned(*sizes):
    return prune.l1_unstructured(nn.GRU(*sizes), "weight_hh_l0", 0.3)


@pytest.mark.parametrize("make", [pruned, Wrapped, Doubled])
def test_weights_that_each_call_computes_are_not_frozen_stale(make):
    trained, served = make(20, 9), make(20, 9)
    served.load_state_dict(trained.state_dict())
    assert_close(ak.freeze(served)(X), trained(X))


def test_a_frozen_layer_follows_replaced_parameters_and_batch_first():
    stock, other = nn.LSTM(20, 9), nn.LSTM(20, 9)
    layer = copy.deepcopy(frozen(stock, None))  # which packs in its first call
    for _ in range(2):
        assert_close(functional_call(layer, dict(other.named_parameters()), X), other(X))
        assert_close(layer(X), stock(X))
    for name, value in ("bias_hh_l0", other.bias_hh_l0), ("batch_first", True):
        for each in layer, stock:
            setattr(each, name, value)
        assert_close(layer(X), stock(X))


def test_a_subclass_whose_train_returns_nothing():
    class Layer(nn.GRU):
        def train(self, mode=True):
            super().train(mode)

    stock = Layer(20, 9)
    assert_close(frozen(stock, None)(X), stock(X))


def test_a_layer_that_is_not_frozen_sees_every_write():
    stock = nn.LSTM(20, 9)
    layer = ak.convert(ak.revert(frozen(stock, None))).eval()
    with torch.no_grad():
        layer(X)
        for each in layer, stock:
            each.weight_hh_l0.data *= 2
        assert_close(layer(X), stock(X))


@each_precision
def test_copies_pack_again_for_their_instruction_set(dtype, monkeypatch):
    layer, file = frozen(stock := nn.LSTM(20, 40), dtype), io.BytesIO()
    layer(X)
    torch.save(layer, file)
    for isa in native.instruction_sets():
        monkeypatch.setenv("ABSA_KERNELS_ISA", isa)
        expected = frozen(stock, dtype)(X)
        assert error(expected, stock(X)) < (1e-6 if dtype is None else 2 / 254)
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        for each in loaded, copy.deepcopy(layer), layer:
            assert_close(each(X), expected, rtol=0, atol=0)
            assert STACKS[id(each)].isa == isa


def test_threads_share_a_module(threads):
    threads(2)
    layer = ak.freeze(nn.LSTM(20, 200, 2), torch.int8)
    inputs = [X[: 1 + n % 7] * n for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(layer, inputs)), list(map(layer, inputs)), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_forked_process_can_use_threads(threads):
    threads(2)
    layer = ak.freeze(nn.LSTM(20, 200))
    expected = layer(X)[0]
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if torch.equal(layer(X)[0], expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert torch.equal(layer(X)[0], expected)


def test_what_cannot_be_frozen_is_named():
    with pytest.raises(ValueError, match="dtype must be"):
        ak.freeze(nn.LSTM(2, 2), torch.float16)
    with pytest.raises(ValueError, match=r"0 cannot be frozen in torch\.int8: .*float64"):
        ak.freeze(nn.Sequential(nn.LSTM(2, 2).double()), torch.int8)
