"""Every argument and incoming gradient of every op, as every kind of tensor that is not plain."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import absa_kernels as ak
from absa_kernels.core.op import OPS
from tests.kernels.test_samples import draw, every_sample, small


class Wrapper(torch.Tensor):
    """Holds another tensor and has no storage, and knows only PyTorch's own operators."""

    def __new__(cls, held):
        self = cls._make_wrapper_subclass(cls, held.shape, held.stride(), dtype=held.dtype)
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        assert function.namespace != "absa_kernels"
        if function is torch.ops.aten.detach.default:
            return Wrapper(arguments[0].held)
        arguments, keywords = tree_map_only(Wrapper, lambda t: t.held, (arguments, keywords or {}))
        return function(*arguments, **keywords)


class Tagged(torch.Tensor):
    """A subclass with ordinary memory."""


# Each gives a tensor of its kind, and a plain one with the same values.
KINDS = {
    "wrapper": lambda t: (Wrapper(t), t),
    "subclass": lambda t: (t.as_subclass(Tagged), t),
    "negated": lambda t: (torch._neg_view(-t) if t.dtype != torch.bool else t, t),
    "zero": lambda t: (torch._efficientzerotensor(t.shape, dtype=t.dtype), torch.zeros_like(t)),
    "sparse": lambda t: (t.to_sparse(), t),
    "mkldnn": lambda t: (t.to_mkldnn() if t.is_floating_point() and MKLDNN else t, t),
}
MKLDNN = torch.backends.mkldnn.is_available()
AGAIN = {"retain_graph": True, "materialize_grads": True}  # a penalty does not depend on the values


def given(op, x):
    return [name for name in x._fields[: op.tensors] if getattr(x, name) is not None]


def forward(op, x):
    """The results that are in use, and the leaves."""
    names = given(op, x)
    leaves = {
        n: getattr(x, n).detach().requires_grad_()
        for n in x._fields[: op.differentiable]
        if n in names
    }
    results = op(x._replace(**leaves))
    return [y for y in results if y is not None and y.numel()], leaves


def both_ways(op, x):
    results, leaves = forward(op, x)
    return plain([*results, *torch.autograd.grad(results, [*leaves.values()], noise(results))])


def noise(results):
    generator = torch.Generator().manual_seed(1)
    return [torch.randn(y.shape, generator=generator) for y in results]


def plain(tensors):
    return [getattr(t, "held", t).detach().to_dense().as_subclass(torch.Tensor) for t in tensors]


def assert_same(found, expected, what):
    assert_close(found, expected, rtol=1e-4, atol=1e-4, msg=lambda message: f"{what}: {message}")


@every_sample
@pytest.mark.parametrize("kind", KINDS)
def test_each_argument(op, variant, kind):
    x = draw(op, small(variant))
    for name in given(op, x):
        odd, usual = (x._replace(**{name: t}) for t in KINDS[kind](getattr(x, name)))
        assert_same(both_ways(op, odd), both_ways(op, usual), name)


@every_sample
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "mkldnn"])  # refused
@pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])
def test_each_incoming_gradient(op, variant, kind, traced):
    x = draw(op, small(variant))
    results, leaves = forward(
        op, x._replace(**{x._fields[0]: x[0].as_subclass(Tagged)}) if traced else x
    )
    for index, (result, grad) in enumerate(zip(results, noise(results), strict=True)):
        found = [
            plain(torch.autograd.grad(result, [*leaves.values()], t, **AGAIN))
            for t in KINDS[kind](grad)
        ]
        assert_same(*found, f"result {index}")


@every_sample
def test_batched_gradients(op, variant):
    results, leaves = forward(op, draw(op, small(variant)))
    for index, (result, grad) in enumerate(zip(results, noise(results), strict=True)):
        arguments = result, [*leaves.values()]
        one = torch.autograd.grad(*arguments, grad, **AGAIN)
        batch = torch.stack([grad, -grad])
        two = torch.autograd.grad(*arguments, batch, **AGAIN, is_grads_batched=True)
        assert_same(list(two), [torch.stack([g, -g]) for g in one], f"result {index}")


CHANGES = {
    "changed its shape": lambda t: setattr(t, "data", t.data[..., :0]),
    "dtype or device": lambda t: setattr(t, "data", t.data.half()),
    "has been freed": lambda t: t.untyped_storage().resize_(0),
}


@every_sample
@pytest.mark.parametrize("message", CHANGES)
def test_an_input_that_is_replaced_before_backward_raises(op, variant, message):
    for name in forward(op, draw(op, small(variant)))[1]:
        x = tree_map_only(torch.Tensor, torch.clone, draw(op, small(variant)))
        results, leaves = forward(op, x)
        CHANGES[message](leaves[name])
        with pytest.raises(RuntimeError, match=f"{name} .*{message}"):
            torch.autograd.backward(results, noise(results))


@every_sample
def test_lengths_may_be_overwritten_before_backward(op, variant):
    x = draw(op, small(variant))
    expected = both_ways(op, x)
    results, leaves = forward(op, x)
    for name in given(op, x):
        if name.endswith("lengths"):
            getattr(x, name).numpy()[:] = 10**6
    found = torch.autograd.grad(results, [*leaves.values()], noise(results))
    assert_close(list(found), expected[len(results) :], rtol=0, atol=0)


def test_a_forced_back_end_serves_what_a_copy_can_mend():
    x = torch.randn(2, 3, 4)
    with ak.use_backend("native"):
        assert_close(ak.dot_attention(x, x.to_sparse(), x), ak.dot_attention(x, x, x))


def test_a_nested_tensor_is_named():
    x = torch.randn(2, 3, 4)
    nested = torch.nested.nested_tensor([x[0], x[1, :2]], layout=torch.jagged)
    with pytest.raises(ValueError, match="key is a nested tensor"):
        ak.dot_attention(x, nested, nested)


@pytest.mark.skipif(not dist.is_available(), reason="this PyTorch is not distributed")
def test_distributed_tensors():
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        mesh = DeviceMesh("cpu", [0])
        for op in OPS.values():
            x = draw(op, small(next(iter(op.samples.named.values()))))
            results, leaves = forward(
                op, tree_map_only(torch.Tensor, lambda t: distribute_tensor(t, mesh, [Shard(0)]), x)
            )
            grads = [distribute_tensor(grad, mesh) for grad in noise(results)]
            found = *results, *torch.autograd.grad(results, [*leaves.values()], grads)
            assert_same([t.full_tensor() for t in found], both_ways(op, x), op.name)
    finally:
        dist.destroy_process_group()


def test_modules_whose_weights_are_wrapped():
    x, lstm, attention = torch.randn(2, 3, 4), ak.LSTM(4, 4), ak.AdditiveAttention(4, 4, 5)
    expected = lstm(x), attention(x, x, lengths=[3, 1])
    for module in lstm, attention:
        for name, weight in list(module.named_parameters()):
            setattr(module, name, nn.Parameter(Wrapper(weight.detach())))
    assert_close((lstm(x), attention(x, x, lengths=[3, 1])), expected)
