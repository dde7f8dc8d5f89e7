"""A large converted product finds its weight's gradient only in a pass that asks for it."""

import copy
import itertools

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import absa_kernels as ak
from absa_kernels.core import replay
from absa_kernels.ops.linear import sparing


def conv1d(inputs, outputs):
    from transformers.pytorch_utils import Conv1D

    return Conv1D(outputs, inputs)


@pytest.mark.parametrize("make", [nn.Linear, conv1d])
@pytest.mark.parametrize("computed", [False, True])
def test_each_choice_of_inputs_gets_stocks_gradients(make, computed, monkeypatch):
    monkeypatch.setattr(sparing, "LEAST_WORK", 1)
    stock, x = make(5, 6), torch.randn(9, 5, requires_grad=True)
    layer, choices = ak.convert(copy.deepcopy(stock)), [*itertools.product([0, 1], repeat=3)][1:]
    assert 2 * len(choices) > replay.PATIENCE
    for chosen, accumulates in itertools.product(choices, [False, True]):
        found, seen = [], []
        for model in stock, layer:
            own = {name: w * 2 if computed else w for name, w in model.named_parameters()}
            with ak.use_backend("native"):
                output = torch.func.functional_call(model, own, x)
            output.grad_fn.register_hook(lambda grads, _, seen=seen: seen.append(grads))
            inputs = [*itertools.compress([x, own["weight"], own["bias"]], chosen)]
            x.grad = None
            model.zero_grad()
            if accumulates:
                output.sin().sum().backward(inputs=inputs)
                found.append([each.grad for each in inputs])
            else:
                found.append([*torch.autograd.grad(output.sin().sum(), inputs)])
        assert_close(*found)
        assert (seen[1][1] is not None) == chosen[1]


def test_second_derivatives_and_compiled_autograd(monkeypatch):
    monkeypatch.setattr(sparing, "LEAST_WORK", 1)
    stock, x, found = nn.Linear(5, 6), torch.randn(9, 5, requires_grad=True), []
    for model in stock, ak.convert(copy.deepcopy(stock)):
        with ak.use_backend("native"):
            first, second = (model(x).sin().sum() for _ in range(2))
        torch.autograd.grad(first, x, create_graph=True)[0].square().sum().backward()
        with torch._dynamo.config.patch(compiled_autograd=True):
            torch.compile(lambda loss=second: loss.backward(), backend="eager")()
        found.append([weight.grad for weight in model.parameters()])
    assert_close(*found)
