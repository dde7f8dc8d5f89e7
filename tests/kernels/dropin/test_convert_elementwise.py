"""Converted activations, feed-forward blocks and embeddings do what PyTorch's do."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.adoption import elementwise, packing
from absa_kernels.core import replay
from tests.kernels.dropin.converted import backends_of, reloaded
from tests.targets import only

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

ACTIVATIONS = [nn.GELU, functools.partial(nn.GELU, "tanh"), nn.SiLU]
LAYERS = [nn.TransformerEncoderLayer, nn.TransformerDecoderLayer]


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(elementwise, "_FEWEST_ACTIVATED", 1)
    monkeypatch.setattr(elementwise, "_LARGE_TABLE", 1)
    monkeypatch.setattr(packing, "_SMALL", 1)


target = only("native")


def derivatives(layer, x, order=1):
    found = [layer(x := x.clone().requires_grad_())]
    for left in reversed(range(order)):
        found += torch.autograd.grad(found[-1].sum(), x, create_graph=left > 0)
    return found


@pytest.mark.parametrize("make", ACTIVATIONS)
def test_an_activation_is_within_rounding_over_all_floats(target, fenced, make):
    sizes = torch.cat([torch.linspace(0, 20, 4001), torch.logspace(-30, 12, 300)])
    x, layer = torch.cat([sizes, -sizes]), ak.convert(make())
    assert backends_of(lambda: layer(x)) == {"native"}
    (output, slope), (exact, exact_slope) = derivatives(layer, x), derivatives(make(), x.double())
    assert ((output - exact).abs() <= 3e-7 * x.abs()).all()
    assert_close(slope, exact_slope.float(), rtol=0, atol=5e-7)
    assert layer(torch.tensor([torch.nan, 1])).isnan().tolist() == [True, False]
    assert layer(torch.tensor([3e38, -3e38])).tolist() == [torch.tensor(3e38).item(), 0]


@pytest.mark.parametrize("name", ["gelu", "gelu_new", "gelu_pytorch_tanh", "silu", "gelu_python"])
def test_hugging_faces_activations(name):
    from transformers.activations import ACT2FN

    x, layer = torch.randn(5, 70), ak.convert(ACT2FN[name])
    assert backends_of(lambda: layer(x)) == (set() if "python" in name else {"native"})
    assert_close(derivatives(layer, x, 2), derivatives(ACT2FN[name], x, 2))


@pytest.mark.parametrize("make", [*ACTIVATIONS, functools.partial(nn.SiLU, True)])
def test_an_activation_keeps_layouts_and_dtypes(make):
    x, stock, layer = torch.randn(3, 4, 6), make(), ak.convert(make())
    for view in lambda x: x.permute(2, 0, 1), lambda x: x[..., ::2], torch.Tensor.bfloat16:
        given = view(x.clone())
        found, expected = layer(given), stock(view(x.clone()))
        assert_close(found, expected, check_stride=True)
        assert (found is given) == getattr(stock, "inplace", False)


@pytest.mark.parametrize("make", LAYERS)
@pytest.mark.parametrize("activation", ["relu", "gelu"])
@pytest.mark.parametrize("dtype", [None, torch.int8], ids=str)
def test_a_frozen_block_is_the_same_with_a_hook_between(target, make, activation, dtype):
    stock = make(32, 2, 150, activation=activation).eval()
    layer, seen = ak.freeze(copy.deepcopy(stock), dtype), []
    inputs = [torch.randn(9, 2, 32)] * (1 + LAYERS.index(make))
    with torch.no_grad():
        fused = [layer(*inputs) for _ in range(replay.PATIENCE + 2)]
        layer.linear1.register_forward_hook(lambda *call: seen.append(call[-1]))
        assert_close([layer(*inputs)] * 2, [fused[0], fused[-1]])
    assert seen[0].min() < -0.5
    assert_close(fused[0], stock(*inputs), rtol=0, atol=0.03 if dtype else 1e-5)


@pytest.mark.parametrize("make", LAYERS)
def test_a_block_trains_and_scripts(make):
    stock = make(32, 2, 48, 0.0, "gelu")
    layer, x = ak.convert(copy.deepcopy(stock)), torch.randn(9, 2, 32)

    def results(model):
        return derivatives(lambda x: model(*[x] * (1 + LAYERS.index(make))).sin(), x)

    assert backends_of(lambda: results(layer)) == {"native"}
    assert_close(results(layer), results(stock))
    assert_close(results(reloaded(torch.jit.script(layer))), results(stock))


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}], ids=str)
@pytest.mark.parametrize("ids", [[[2, 5], [5, 0]], 3], ids=str)
def test_an_embedding_has_stocks_gradients(fenced, options, ids):
    stock, ids = nn.Embedding(7, 5, **options), torch.tensor(ids, dtype=torch.int32)

    def results(layer):
        output = layer(ids).mul_(2)
        find = functools.partial(torch.autograd.grad, inputs=layer.weight, retain_graph=True)
        (first,) = find(output.sin().sum(), create_graph=True)
        many = torch.stack([output, -output]).detach()
        batched = find(output, grad_outputs=many, is_grads_batched=True)
        return output, find(output.sum()), first, find(first.square().sum()), batched

    assert_close(results(ak.convert(copy.deepcopy(stock))), results(stock))


def test_an_embeddings_parametrization_is_computed_once_in_a_call():
    layer, calls = ak.convert(nn.Embedding(7, 5, sparse=True)), []
    parametrize.register_parametrization(layer, "weight", counted := nn.Identity())
    counted.register_forward_hook(lambda *_: calls.append(1))
    layer(torch.tensor([6]))
    assert len(calls) == 1


def test_an_embedding_takes_no_ids_and_refuses_a_wrong_one():
    layer = ak.convert(nn.Embedding(7, 5))
    layer(torch.tensor([], dtype=torch.int64)).sum().backward()
    assert not layer.weight.grad.any()
    assert backends_of(lambda: layer(torch.tensor([6]))) == {"native"}
    with pytest.raises(IndexError):
        layer(torch.tensor([7]))
