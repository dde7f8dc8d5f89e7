"""Layers that are called step by step find their weights' gradients once, and get stock's."""

import copy
import gc

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.ops.recurrent import calls, loops
from tests.kernels.dropin.converted import KINDS, LAYERS
from tests.targets import only

each_kind = pytest.mark.parametrize("kind", KINDS)
X = torch.linspace(-2, 2, 12 * 3 * 6).view(12, 3, 6).sin()  # more steps than a replay waits for


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(calls, "_LEAST_LOOPED", 0)
    monkeypatch.setattr(loops, "_MOST_ROWS", 14)


target = only("native")


def twins(kind, width=6, hidden=5, **options):
    stock = kind(width, hidden, **options)
    return stock, ak.convert(copy.deepcopy(stock))


def unroll(layer, x, call=lambda layer, *given: layer(*given), chunk=1):
    """The output of each step."""
    outputs, state, whole = [], None, isinstance(layer, nn.RNNBase)
    for step in x.split(chunk) if whole else x:
        state = call(layer, step, state)
        output, state = state if whole else (state[0] if isinstance(state, tuple) else state, state)
        outputs.append(output)
    return outputs


def loss_of(outputs):
    return sum(output.sin().sum() for output in outputs)


def gradients(layer):
    return [weight.grad for weight in layer.parameters()]


def assert_alike(kind, work):
    assert_close(*map(work, reversed(twins(kind))), rtol=1e-4, atol=1e-5)


@each_kind
@settings(max_examples=8)
@given(sizes=st.tuples(*[st.integers(1, n) for n in (11, 9, 20, 40, 3)]), bias=st.booleans())
def test_gradients_are_stocks(target, fenced, kind, sizes, bias):
    steps, batch, width, hidden, chunk = sizes
    layers = twins(kind, width, hidden, bias=bias, **({"num_layers": 2} if kind in LAYERS else {}))
    x, found = torch.randn(steps, batch, width, requires_grad=True), []
    for layer in layers:
        outputs = unroll(layer, x, chunk=chunk)
        found.append(torch.autograd.grad(loss_of(outputs), [x, *layer.parameters()]))
    assert "_Step" in outputs[-1].grad_fn.name()
    assert_close(*found, rtol=1e-4, atol=1e-4)


@each_kind
def test_parts_of_a_loop_are_differentiated_apart(kind):
    def work(layer):
        x, weights = X.clone().requires_grad_(), list(layer.parameters())
        outputs, other = unroll(layer, x), unroll(layer, -x)
        found = [
            torch.autograd.grad(loss_of(part), leaves, retain_graph=True)
            for part in (outputs[:3], other[5:], outputs)
            for leaves in ([x], weights[1:2], weights)
        ]
        loss_of(other).backward()
        loss_of(outputs).backward()
        return found, gradients(layer)

    assert_alike(kind, work)


@each_kind
def test_second_and_batched_gradients(kind):
    def work(layer):
        output, weights = unroll(layer, X[:4])[-1], list(layer.parameters())
        many = torch.stack([output, output.cos()]).detach()
        batched = torch.autograd.grad(output, weights, many, True, is_grads_batched=True)
        loss_of(torch.autograd.grad(output.sum(), weights, create_graph=True)).backward()
        return batched, gradients(layer)

    assert_alike(kind, work)


@each_kind
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_inside_a_loop(kind, reentrant):
    def work(layer):
        x = X.clone().requires_grad_()
        inner = checkpoint(lambda x: unroll(layer, x)[-1], x * 2, use_reentrant=reentrant)
        loss_of([inner, *unroll(layer, x)]).backward()
        return x.grad, gradients(layer)

    assert_alike(kind, work)


@each_kind
def test_training_with_hooks_and_weights_that_come_and_go(kind):
    def work(layer):
        seen, kept, optimiser = [], [], torch.optim.SGD(layer.parameters(), 0.01)
        first = next(layer.parameters())
        first.register_hook(lambda gradient: seen.append(gradient.clone()))
        for trained in True, True, False, True:
            first.requires_grad_(trained)
            optimiser.zero_grad()
            kept.append(loss_of(unroll(layer, X)))  # as a careless log does
            kept[-1].backward()
            optimiser.step()
        return seen, list(layer.parameters())

    assert_alike(kind, work)


@each_kind
def test_an_input_may_be_written_once_its_gradient_is_known(kind):
    def work(layer):
        steps, state = [nn.Parameter(step.clone()) for step in X], None
        for step in steps:
            step.register_post_accumulate_grad_hook(lambda own: (own.detach().add_(1), None)[1])
            state = layer(step, state)
            output, state = state if kind in LAYERS else (state[0], state)
        output.sum().backward()
        return gradients(layer)

    assert_alike(kind, work)


def test_few_rows_wait_however_long_the_loop():
    _, layer = twins(nn.GRUCell)
    outputs, waiting = unroll(layer, X), []
    sums = loops._loops[id(layer.weight_hh)].sums
    for output in outputs[:-1]:
        output.register_hook(lambda _: waiting.extend(len(s.factors) for s in sums.values()))
    outputs[-1].sum().backward()
    assert waiting == [1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 1]


def test_a_failed_backward_leaves_nothing_behind():
    _, layer = twins(nn.GRUCell)
    outputs = unroll(layer, X)
    outputs[2].register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        outputs[-1].sum().backward()
    assert not loops._loops[id(layer.weight_hh)].sums


def test_a_changed_weight_is_refused_and_nothing_outlives_the_graph():
    _, layer = twins(nn.LSTMCell)
    x = X.clone().requires_grad_()
    loss = loss_of(unroll(layer, x))
    torch.autograd.grad(loss, x, retain_graph=True)
    assert not loops._loops[id(layer.weight_hh)].sums
    with torch.no_grad():
        layer.weight_ih.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    del loss
    gc.collect()
    assert id(layer.weight_hh) not in loops._loops
