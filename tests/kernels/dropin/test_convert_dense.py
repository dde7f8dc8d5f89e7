"""Converted linear layers and dropout do what PyTorch's do, under every tool."""

import copy
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.adoption import packing
from absa_kernels.ops.linear import choice
from tests.kernels.dropin.converted import backends_of, reloaded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = torch.linspace(-1, 1, 4 * 128 * 128).view(4, 128, 128).sin()
adoptions = pytest.mark.parametrize("adopt", [ak.convert, ak.freeze])


@pytest.fixture(autouse=True)
def _as_on_amd(monkeypatch):
    monkeypatch.setattr(choice, "_WITH_AVX2", choice._WITH_AVX512)
    monkeypatch.setattr(choice, "blas_is_untuned", lambda: True)


@pytest.fixture(autouse=True)
def _pack_small_layers(monkeypatch):
    monkeypatch.setattr(packing, "_SMALL", 1 << 13)


def twins(adopt=ak.convert):
    stock = nn.Sequential(nn.Linear(128, 160), nn.ReLU(True), nn.Dropout(), nn.Linear(160, 128))
    return stock.eval(), adopt(copy.deepcopy(stock))


def results(model, x, order=1):
    leaves = [x := x.clone().requires_grad_(), *model.parameters()]
    output = model(x)
    found = torch.autograd.grad(output.sin().sum(), leaves, create_graph=order > 1)
    if order > 1:
        found = torch.autograd.grad(sum(each.square().sum() for each in found), leaves)
    return [each / each.abs().max().clamp(min=1) for each in (output, *found)]


def conv1d(width, columns, bias=True):
    from transformers.pytorch_utils import Conv1D

    layer = Conv1D(columns, width)
    nn.init.normal_(layer.bias)
    return layer


@pytest.mark.parametrize("make", [nn.Linear, conv1d])
@settings(max_examples=25)
@given(
    rows=st.lists(st.integers(1, 9), max_size=3),
    sizes=st.tuples(st.integers(1, 70), st.integers(1, 70), st.booleans()),
    order=st.sampled_from([1, 2]),
)
def test_outputs_and_gradients_are_stocks(make, rows, sizes, order):
    stock, x = make(*sizes), torch.randn(*rows, sizes[0])
    expected = results(stock, x, order)
    with ak.use_backend("native") as ran:
        found = results(ak.convert(stock), x, order)
    assert ran == {"native"}
    assert_close(found, expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize("untuned", [False, True])
def test_the_rule_picks_and_a_forced_back_end_pins(monkeypatch, untuned):
    monkeypatch.setattr(choice, "blas_is_untuned", lambda: untuned)
    stock, model = twins()
    assert backends_of(lambda: model(X)) == ({"native"} if untuned else set())
    assert backends_of(lambda: assert_close(model(X[0, :2]), stock(X[0, :2]))) == set()
    with ak.use_backend("native") as ran:
        assert_close(model(X[0, :2]), stock(X[0, :2]))
    with ak.use_backend("torch") as none:
        assert torch.equal(model(X), stock(X))
    assert (ran, none) == ({"native"}, set())


@pytest.mark.parametrize("adopt", [ak.convert, lambda model: ak.freeze(model, torch.int8)])
@pytest.mark.parametrize(
    "x", [X[..., :127], X.double(), X.long(), X[0, 0, 0], X.tolist()[0], None], ids=range(6)
)
def test_a_wrong_input_gets_stocks_error(adopt, x):
    errors = []
    for model in twins(adopt):
        with pytest.raises((RuntimeError, TypeError)) as caught:
            model(x)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


@adoptions
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda model: model(X[:0]),
        lambda model: model(X.transpose(0, 2).transpose(1, 2)),
        lambda model: model[0](X[0].to_sparse()),
        lambda model: model[0](torch.nested.nested_tensor([X[0], X[1, :99]])).unbind(),
        lambda model: model[0](input=X),
        lambda model: model.double()(X.double()),
        lambda model: model.to("meta")(X.to("meta")).shape,
        lambda model: torch.func.vmap(model)(X),
        lambda model: torch.func.jvp(model[0], (X,), (X,)),
        lambda model: torch.func.functional_call(
            model[0], {"weight": X[:2].flatten(0, 1)[:160]}, X
        ),
        lambda model: torch.autocast("cpu")(model)(X[0]),
        lambda model: prune.l1_unstructured(model[0], "weight", 0.5)(X),
    ],
)
def test_unusual_calls(adopt, call):
    with torch.no_grad():
        assert_close(*map(call, twins(adopt)))


def test_a_parametrization_is_computed_once_in_a_call():
    stock = parametrizations.spectral_norm(nn.Linear(128, 128))
    layer = ak.convert(copy.deepcopy(stock))
    assert_close(layer(X), stock(X))
    assert_close(layer.state_dict(), stock.state_dict(), rtol=0, atol=0)


def test_a_function_mode_sees_the_product():
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            return 2 * result if function is F.linear else result

    stock, model = twins()
    with Doubling():
        assert_close(model(X), stock(X))
    with torch.device("cpu"):
        assert backends_of(lambda: model(X)) == {"native"}


@pytest.mark.parametrize("order", [1, 2])
def test_training_under_autocast(order):
    models = [torch.autocast("cpu")(model[0].forward) for model in twins()]
    for model in models:
        model.parameters = model.__wrapped__.__self__.parameters
    assert_close(*(results(model, X[0], order) for model in models), rtol=0, atol=0.02)


@adoptions
@pytest.mark.parametrize(
    "tool",
    [
        lambda model: reloaded(torch.jit.trace(model, X[0])),
        lambda model: reloaded(torch.jit.script(model)),
        torch.fx.symbolic_trace,
        lambda model: torch.export.export(model, (X,)).module(),
        lambda model: torch.compile(model, backend="eager", fullgraph=True),
    ],
)
def test_tracers_get_pytorchs_operators(adopt, tool):
    stock, model = twins(adopt)
    made = tool(model)
    ran = backends_of(lambda: assert_close(made(X), stock(X)))
    assert ran == ({"native"} if tool is torch.fx.symbolic_trace else set())  # FX calls the layers


@adoptions
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_quantisation_takes_a_converted_layer(adopt):
    stock, model = map(torch.ao.quantization.quantize_dynamic, twins(adopt))
    assert type(model[0]) is torch.ao.nn.quantized.dynamic.Linear
    assert torch.equal(model(X), stock(X))


@adoptions
def test_revert_and_copies(adopt):
    stock, model = twins(adopt)
    torch.save(model, file := io.BytesIO())
    with torch.serialization.safe_globals([type(module) for module in stock.modules()]):
        loaded = torch.load(io.BytesIO(file.getvalue()))
    for twin in loaded, copy.deepcopy(model):
        assert backends_of(lambda twin=twin: assert_close(twin(X), stock(X))) == {"native"}
    assert [vars(m).keys() for m in ak.revert(model)] == [vars(m).keys() for m in stock]


def test_a_new_process_notices_a_loaded_layer(tmp_path):
    (tmp_path / "layer").write_bytes(
        pickle.dumps(ak.freeze(nn.Linear(128, 600).eval(), torch.int8))
    )
    script = """if True:
        import pickle, torch
        forward = torch.nn.Linear.forward
        import absa_kernels as ak
        assert torch.nn.Linear.forward is forward
        with ak.use_backend(None) as ran, open("layer", "rb") as file:
            pickle.load(file)(torch.ones(128))
        assert ran == {"native"}"""
    path = {"PYTHONPATH": str(Path(ak.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, env=os.environ | path)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 1, 0)])
def test_dropout_keeps_its_rate_its_gradient_and_the_layout(inplace, dtype, order):
    layer, leaf = ak.convert(nn.Dropout(0.75, inplace)), (X + 2).to(dtype).requires_grad_()
    x = leaf.clone().permute(order)
    with ak.use_backend(None) as ran:
        output = layer(x)
    assert ran == {"native"}
    assert (output is x, output.stride(), output.dtype) == (inplace, x.stride(), dtype)
    kept = output != 0
    assert abs(kept.float().mean() - 0.25) < 0.01
    assert_close(output, 4 * kept * leaf.permute(order))
    assert_close(torch.autograd.grad(output.sum(), leaf)[0].permute(order), 4 * kept.to(dtype))
    assert layer.eval()(x) is x


def test_dropout_of_an_expanded_tensor_can_be_viewed():
    assert ak.convert(nn.Dropout())(X[:1].expand(4, -1, -1)).is_contiguous()


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}, {"tracing_mode": "fake"}])
def test_a_traced_dropout_draws_a_new_mask_each_time(options):
    traced = make_fx(ak.convert(nn.Dropout()), **options)(X)
    assert not torch.equal(traced(X), traced(X))


def test_skipped_layers_stay_as_they_are():
    stock = twins()[0].train()
    model = copy.deepcopy(stock)
    ak.freeze(model, torch.int8, skip=[nn.Dropout, model[0], model[3]])
    outputs = [(torch.manual_seed(0), each(X))[1] for each in (stock, model)]
    assert torch.equal(*outputs)
    with pytest.raises(TypeError, match="skip must hold modules or their classes, not 'head'"):
        ak.convert(model, skip="head")


def test_convert_says_when_it_finds_nothing_to_do():
    class Masked(nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight.tril())

    with pytest.warns(UserWarning, match="nothing to convert in this model$"):
        ak.convert(nn.Conv1d(2, 2, 1))
    with pytest.warns(UserWarning, match=r"nothing.*\n  0 \(Masked\): its forward does not call"):
        ak.freeze(nn.Sequential(Masked(2, 2)))
