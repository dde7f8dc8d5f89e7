"""A long depthwise convolution is converted, and does what PyTorch's does."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.adoption.converting import is_converted
from tests.kernels.dropin.converted import reloaded

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def derivatives(layer, x):
    output = layer(x := x.detach().requires_grad_())
    found = torch.autograd.grad(output.sin().sum(), [x, *layer.parameters()], create_graph=True)
    second = torch.autograd.grad(found[0].square().sum(), x) if x.numel() else ()
    assert output.is_contiguous()
    return output, *found, *second


@pytest.mark.parametrize(("taps", "padding"), [(15, 7), (31, "same"), (16, 15)])
@pytest.mark.parametrize("shape", [(4, 40, 33), (50, 3, 33), (140, 33), (0, 40, 33)], ids=str)
@pytest.mark.parametrize("bias", [False, True])
def test_it_has_stocks_outputs_and_gradients(taps, padding, shape, bias):
    stock = nn.Conv1d(33, 33, taps, padding=padding, groups=33, bias=bias)
    layer, x = ak.convert(copy.deepcopy(stock)), torch.randn(shape).mT
    assert is_converted(layer)
    for found, exact in zip(
        derivatives(layer, x), derivatives(stock.double(), x.double()), strict=True
    ):
        assert found.shape == exact.shape
        assert (found - exact).norm() <= 1e-5 * exact.norm()


@pytest.mark.parametrize(
    "options",
    [{"groups": 3}, {"stride": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}],
    ids=str,
)
def test_any_other_is_left_alone(options):
    layer = nn.Conv1d(33, 33, 31, **({"padding": 15, "groups": 33} | options))
    assert not is_converted(ak.convert(nn.Sequential(layer, nn.GELU()))[0])


def test_tracers_and_wrong_inputs_get_pytorchs_layer():
    layer, x = ak.convert(nn.Conv1d(33, 33, 15, padding=7, groups=33)), torch.randn(8, 33, 20)
    assert_close(reloaded(torch.jit.script(layer))(x), layer(x))
    assert "conv2d" not in str(torch.export.export(layer, (x,)).graph)
    with pytest.raises(RuntimeError, match="to have 33 channels"):
        layer(x[:, :5])


def test_attributes_that_are_set_by_hand_count():
    layer, x = ak.convert(nn.Conv1d(33, 33, 15, padding=7, groups=33)), torch.randn(8, 33, 20)
    layer.padding = 8
    assert layer(x).shape[2] == 22
    layer.padding, layer._conv_forward = (7,), lambda x, weight, bias: -x
    assert torch.equal(layer(x), -x)


@pytest.mark.parametrize(
    "layer", [nn.Conv1d(33, 33, 15, padding=7, groups=33), nn.GELU(), nn.Dropout()], ids=str
)
def test_a_trained_term_can_be_added_in_place_to_a_constant_output(layer):
    with torch.no_grad():
        output = ak.convert(layer)(torch.randn(8, 300, 33).mT)
    output += (term := torch.zeros((), requires_grad=True))
    assert torch.autograd.grad(output.sum(), term)[0] == output.numel()
