"""However the weights' gradient is asked for, it has the paths through context and penalty."""

import gc
import weakref

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from absa_kernels.core import replay
from absa_kernels.ops.attention import tiled

LENGTHS = [5, 2]
REAL = torch.arange(5) < torch.tensor(LENGTHS)[:, None]  # [B, L]
SENTENCE = torch.tensor([0] * 5 + [1] * 2)  # of each ragged token


def padded(weights, value):
    return weights @ value


def ragged(weights, value):
    own = torch.stack([SENTENCE == 0, SENTENCE == 1]).view(2, *[1] * (weights.dim() - 1), -1)
    return (weights * own) @ value.transpose(0, -2)


def ragged_queries(weights, value):
    return (weights[:, None] @ value[[0, 0, 1]])[:, 0]


# The shapes of the query and of the tokens, the context's definition, and where weights are real.
LAYOUTS = {
    "padded": ((2, 3, 4), (2, 5, 4), padded, REAL[:, None]),
    "heads": ((2, 2, 3, 4), (2, 2, 5, 4), padded, REAL[:, None, None]),
    "ragged": ((2, 3, 4), (7, 4), ragged, True),
    "ragged heads": ((2, 2, 3, 4), (7, 2, 4), ragged, True),
    "ragged queries": ((3, 4), (2, 5, 4), ragged_queries, REAL[[0, 0, 1]]),
}


class Call:
    def __init__(self, layout="padded", penalty=None, device="cpu", dtype=torch.float32):
        query, tokens, self.context_of, self.real = LAYOUTS[layout]
        self.leaves = [
            torch.randn(shape).to(device, dtype).requires_grad_()
            for shape in (query, tokens, tokens)
        ]
        self.penalty, self.keywords = penalty, {"lengths": LENGTHS}
        if layout == "ragged queries":
            self.keywords["query_lengths"] = [2, 1]

    def attend(self):
        return ak.dot_attention(*self.leaves, penalty=self.penalty, **self.keywords)

    def whole(self, weights, direct):
        """The gradient of `loss`, with context and penalty made of the weights in plain sight."""
        weights = weights.detach().cpu().double().requires_grad_()
        penalty = None
        if isinstance(self.penalty, ak.Sparse):  # a row's squares sum to less than 1
            penalty = -weights.square().sum()
        elif isinstance(self.penalty, ak.Entropy):
            penalty = -(weights * weights.where(weights > 0, 1).log()).sum()
        context = self.context_of(weights, self.leaves[2].detach().cpu().double())
        (found,) = torch.autograd.grad(loss((context, weights, penalty), direct), weights)
        return (found * self.real).to(self.leaves[0])


def loss(results, direct=False):
    context, weights, penalty = results
    total = context.sin().sum() + (0 if penalty is None else penalty.sum())
    return total + weights.pow(3).sum() if direct else total


def retained(total, weights):
    weights.retain_grad()
    total.backward()
    return weights.grad


def hooked(total, weights):
    seen = []
    weights.register_hook(seen.append)
    total.backward()
    (grad,) = seen
    return grad


def returned(total, weights):
    return torch.autograd.grad(total, weights)[0]


def as_input(total, weights):
    total.backward(inputs=[weights])
    return weights.grad


def by_its_edge(total, weights):
    return torch.autograd.grad(total, torch.autograd.graph.get_gradient_edge(weights))[0]


WAYS = pytest.mark.parametrize("way", [retained, hooked, returned, as_input, by_its_edge])


@pytest.mark.parametrize("penalty", [None, ak.Sparse(), ak.Entropy()], ids=repr)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_and_back_end(target, layout, penalty):
    call = Call(layout, penalty, target.device)
    results = call.attend()
    found = retained(loss(results, direct=True), results.weights)
    assert_close(found, call.whole(results.weights, True), atol=1e-4, rtol=1e-4)


@WAYS
@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("layout", ["padded", "heads", "ragged heads"])
def test_each_way_to_ask_in_first_and_replayed_calls(way, layout, direct):
    call = Call(layout)
    call.keywords["lengths"] = torch.tensor(LENGTHS)
    for _ in range(2 * replay.PATIENCE + 2):
        results = call.attend()
        found = way(loss(results, direct), results.weights)
        assert_close(found, call.whole(results.weights, direct))


@WAYS
@pytest.mark.parametrize("penalty", [None, ak.Entropy()], ids=repr)
def test_on_tiles_and_with_masked_positions(way, penalty, monkeypatch):
    monkeypatch.setattr(tiled, "is_faster", lambda *_: True)
    call = Call("heads", penalty)
    call.keywords["bias"] = bias = torch.full((3, 5), -torch.inf).triu(2)
    results = call.attend()
    found = way(loss(results), results.weights)
    assert_close(found, call.whole(results.weights, False) * (bias == 0), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_dtypes(dtype):
    call = Call("heads", ak.Sparse(), dtype=dtype)
    results = call.attend()
    found, expected = retained(loss(results), results.weights), call.whole(results.weights, False)
    assert (found - expected).norm() <= 8 * torch.finfo(dtype).eps * expected.norm()


@pytest.mark.parametrize("layout", ["padded", "heads", "ragged heads"])
def test_asking_changes_no_other_gradient(layout):
    call = Call(layout, ak.Sparse())
    expected = torch.autograd.grad(loss(call.attend()), call.leaves)
    results = call.attend()
    results.weights.retain_grad()
    found = torch.autograd.grad(loss(results), [*call.leaves, results.weights])
    assert_close(found[:3], expected, atol=0, rtol=0)


@pytest.mark.parametrize("layout", ["padded", "heads"])
def test_a_pass_for_the_weights_stops_at_them(layout):
    def gradients(attend):
        query, seen = call.leaves[0] * 1, []
        context, weights = attend(query, *call.leaves[1:])[:2]
        query.retain_grad(), weights.retain_grad(), weights.register_hook(seen.append)
        found = returned(loss((context, weights, None), direct=True), weights)
        assert query.grad is None
        return seen, weights.grad.clone(), torch.autograd.grad(weights, query, found)

    def plain(query, key, value):
        return (weights := (query @ key.mT).softmax(-1)) @ value, weights

    call = Call(layout)
    assert_close(gradients(ak.dot_attention), gradients(plain))


@pytest.mark.parametrize("hook", [torch.relu, torch.relu_])
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_hook_may_change_it_as_in_plain_pytorch(backend, hook):
    query, key, value = leaves = Call("heads").leaves

    def gradients(context, weights):
        weights.register_hook(hook)
        weights.register_hook(torch.neg).remove()
        weights.retain_grad()
        found = torch.autograd.grad(loss((context, weights, None), direct=True), leaves)
        return *found, weights.grad

    weights = (query @ key.mT).softmax(-1)
    with ak.use_backend(backend):
        found = gradients(*ak.dot_attention(*leaves)[:2])
    assert_close(found, gradients(weights @ value, weights))


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_a_saliency_map_can_be_trained(backend):
    query, key, value = leaves = Call().leaves

    def gradients(context, weights):
        (grad,) = torch.autograd.grad(context.sin().sum(), weights, create_graph=True)
        return torch.autograd.grad((grad * weights).square().sum(), leaves)

    weights = (query @ key.mT).softmax(-1)
    with ak.use_backend(backend):
        found = gradients(*ak.dot_attention(*leaves)[:2])
    assert_close(found, gradients(weights @ value, weights), atol=1e-4, rtol=1e-4)


@WAYS
@pytest.mark.parametrize("layout", ["padded", "ragged heads"])
def test_inside_a_checkpoint(layout, way):
    call = Call(layout)
    results = checkpoint(call.attend, use_reentrant=False)
    assert_close(way(loss(results), results.weights), call.whole(results.weights, False))


def test_a_view_that_the_caller_takes_has_only_its_own_uses():
    context, weights, _ = Call().attend()
    view = weights.view(2, 1, 3, 5)
    assert_close(returned(context.sum() + view.sum(), view), torch.ones_like(view))


def test_weights_that_the_loss_does_not_depend_on():
    call = Call()
    used, unused = call.attend(), call.attend()
    with pytest.raises(RuntimeError, match="not have been used"):
        torch.autograd.grad(loss(used), [used.weights, unused.weights], retain_graph=True)
    assert torch.autograd.grad(loss(used), unused.weights, allow_unused=True) == (None,)


def test_asking_keeps_nothing_alive():
    gc.disable()
    try:
        results = Call().attend()
        retained(loss(results), results.weights)
        references = weakref.ref(results.weights), weakref.ref(results.weights.grad_fn)
        del results
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()
