"""The ways in which training scripts use autograd."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import absa_kernels as ak
from tests.kernels import attention_cases, lstm_cases
from tests.kernels.dropin.model import Model, assert_close, batch, expected, gradients

DRAWS = {
    "attention": lambda: attention_cases.Draw(
        attention_cases.Case(lengths=(3, 4), spare=0, bias=True, penalty="orthogonal")
    ),
    "lstm": lambda: lstm_cases.Draw(lstm_cases.Case((3, 2), hidden=5)),
}
VIEWS = {
    "contiguous": lambda x: x.clone(),
    "sliced": lambda x: torch.stack([x, x], -1)[..., 1],
    "reversed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "misaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "stride 0": lambda x: x[..., :1].expand(x.shape),
}


@pytest.mark.parametrize("op", DRAWS)
@given(views=st.lists(st.sampled_from(list(VIEWS)), min_size=8, max_size=8))
@pytest.mark.slow_if_interpreted
def test_any_strides_and_nothing_is_written_to(target, op, views):
    draw = DRAWS[op]()
    tensors = [x.to(target.device) for x in (*draw.inputs.values(), *draw.cotangents.values())]
    strided = [VIEWS[view](x) for view, x in zip(views, tensors, strict=False)]
    copies = [x.clone(memory_format=torch.contiguous_format) for x in strided]

    def run(tensors):
        leaves = [x.detach().requires_grad_() for x in tensors[: len(draw.inputs)]]
        outputs = list(draw.ours(**dict(zip(draw.inputs, leaves, strict=True))).values())
        return *outputs, *torch.autograd.grad(outputs, leaves, tensors[len(leaves) :])

    actual = run(strided)
    torch.testing.assert_close(strided, copies, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(actual, run(copies), equal_nan=True)


def test_backward_twice_and_in_eval_mode(target):
    model, (x, lengths) = Model().eval().to(target.device), batch(4, 2)
    x = x.to(target.device)
    loss = model(x, lengths).sum()
    first = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
    assert all(map(torch.equal, first, torch.autograd.grad(loss, list(model.parameters()))))
    assert_close(first, expected(model, x, lengths)[1:])


def test_each_parameter_alone():
    model, arguments = Model(), batch(4, 2)
    for parameter, wanted in zip(model.parameters(), expected(model, *arguments)[1:], strict=True):
        model.requires_grad_(False)
        assert_close(gradients(model, [parameter.requires_grad_()], *arguments)[1], wanted)


def test_accumulated_gradients_share_no_memory():
    model, arguments = Model(), batch(4, 2)
    for _ in range(2):
        model(*arguments).sum().backward()
    wanted = [2 * gradient for gradient in expected(model, *arguments)[1:]]
    assert_close([p.grad for p in model.parameters()], wanted)


def test_outputs_may_be_overwritten():
    def function(lstm, x):
        output = lstm(x)[0].relu_()
        return ak.dot_attention(output, output, output).context.relu_()

    lstm, x = ak.LSTM(6, 4, batch_first=True), torch.randn(2, 3, 6)
    actual = gradients(function, lstm.parameters(), lstm, x)
    with ak.use_backend("torch"):
        assert_close(actual, gradients(function, lstm.parameters(), lstm, x))


def test_weights_changed_behind_autograds_back_take_effect():
    model, arguments = Model(), batch(4, 2)
    before = model(*arguments)
    for parameter in model.parameters():
        parameter.data.mul_(0.5)
    assert not torch.allclose(before, model(*arguments))
    assert_close(gradients(model, model.parameters(), *arguments), expected(model, *arguments))


def test_gradient_penalty():
    model, (x, lengths) = Model(), batch(4, 0, 2)

    def penalty(x):
        return torch.autograd.grad(model(x, lengths).sum(), x, create_graph=True)[0].square()

    actual = gradients(penalty, model.parameters(), x.requires_grad_())
    with ak.use_backend("torch"):
        assert_close(actual, gradients(penalty, model.parameters(), x))


def test_second_derivatives_of_the_definition():
    model, (x, lengths) = Model().double(), batch(2, 0, 1)
    x = x.double().requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: model(x, lengths), x, fast_mode=True)


def test_func_grad_and_vmap():
    model, (x, lengths) = Model(), batch(4, 2)
    parameters = dict(model.named_parameters())

    def loss(parameters, x):
        return torch.func.functional_call(model, parameters, (x, lengths)).sum()

    both = torch.func.vmap(torch.func.grad(loss), (None, 0))(parameters, torch.stack([x, -x]))
    assert_close(tuple(g[1] for g in both.values()), expected(model, -x, lengths)[1:])
    with ak.use_backend("native"), pytest.raises(RuntimeError, match=r"torch\.func"):
        torch.func.grad(loss)(parameters, x)


def test_forward_mode():
    model, (x, lengths) = Model().requires_grad_(False), batch(4, 2)
    tangent = torch.randn_like(x)
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(model(forward_ad.make_dual(x, tangent), lengths).sum())[1]
    assert_close(slope, (gradients(model, [x], x.requires_grad_(), lengths)[1] * tangent).sum())


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    model, (x, lengths) = Model(), batch(4, 2)
    checkpoint(model, x.requires_grad_(), lengths, use_reentrant=reentrant).sum().backward()
    assert_close(tuple(p.grad for p in model.parameters()), expected(model, x, lengths)[1:])


def test_inference_mode():
    model, arguments = Model(), batch(4, 2)
    with torch.inference_mode():
        result = model(*[x.clone() for x in arguments])
    assert_close(result, expected(model, *arguments)[0])


def test_autocast(target):
    model, (x, lengths) = Model().to(target.device), batch(4, 2)
    x = x.to(target.device)
    with torch.autocast(target.device, torch.bfloat16):
        assert model.lstm(x)[0].dtype == torch.bfloat16
        actual = gradients(model, model.parameters(), x, lengths)
    for ours, exact in zip(actual, expected(model, x, lengths), strict=True):
        assert ours.dtype == torch.float32
        assert (ours - exact).norm() < 0.05 * exact.norm() + 1e-3  # bfloat16 has 8 bits


def test_a_default_device_or_dtype_changes_nothing():
    model, (x, lengths) = Model(), batch(4, 2)
    wanted = expected(model, x, lengths)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            actual = gradients(model, model.parameters(), x, lengths.tolist())
    finally:
        torch.set_default_dtype(torch.float32)
    assert_close(actual, wanted)


def test_calls_from_several_threads(threads):
    threads(2)
    lstm = ak.LSTM(8, 140, batch_first=True)
    batches = [torch.randn(n, 9, 8) for n in range(1, 13)]

    def run(x):
        return gradients(lambda: lstm(x)[0], lstm.parameters())

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, batches)), list(map(run, batches)))


def test_a_result_that_gets_no_gradient_gives_zeros(target):
    class Unused(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.sum())
        backward = staticmethod(lambda ctx, grad: None)

    x = torch.rand(2, 3, 4, device=target.device, requires_grad=True)
    for result in ak.attention_penalty(x, ak.Sparse()), ak.dot_attention(x, x, x).context:
        (gradient,) = torch.autograd.grad(Unused.apply(result), x, materialize_grads=True)
        assert torch.equal(gradient, torch.zeros_like(x))
