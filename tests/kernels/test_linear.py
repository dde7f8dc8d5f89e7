import pytest
import torch
import torch.nn.functional as F

import absa_kernels as ak
from tests.kernels.parity import assert_parity


class Draw:
    def __init__(self, rows, width, columns, bias):
        self.inputs = {"input": torch.randn(*rows, width), "weight": torch.randn(columns, width)}
        self.inputs |= {"bias": torch.randn(columns)} if bias else {}
        self.cotangents = {"output": torch.randn(*rows, columns)}

    def ours(self, **inputs):
        return {"output": ak.linear(**inputs)}

    def stock(self, **inputs):
        return {"output": F.linear(**inputs)}


@pytest.mark.parametrize(
    ("rows", "width", "columns", "bias"),
    [
        ((), 1, 1, True),
        ((2, 7), 59, 70, True),  # so few rows that the CPU does not pack the weights
        ((3,), 41, 5003, True),  # nor, in backward, anything else
        ((3, 11), 50, 35, False),
        ((700,), 17, 19, True),
        ((40,), 1300, 7, True),
        ((40,), 7, 1300, True),
    ],
)
def test_parity(target, threads, fenced, rows, width, columns, bias):
    threads(3)
    with ak.use_backend(None) as ran:
        assert_parity([Draw(rows, width, columns, bias)], torch.float32, target.device)
    assert ran == {target.backend} or (target.device != "cpu" and target.backend != "triton")


@pytest.mark.parametrize(("rows", "width", "columns"), [(1, 64, 40), (90, 301, 33), (200, 700, 90)])
@pytest.mark.parametrize("density", [0.0, 0.05, 0.12])
def test_a_gradient_that_is_mostly_zero(target, threads, fenced, rows, width, columns, density):
    if target.interpreted:
        pytest.skip("only the CPU kernels look for zeros")
    threads(3)
    draw = Draw((rows,), width, columns, True)
    draw.cotangents["output"] *= torch.rand(rows, columns) < density
    assert_parity([draw], torch.float32, target.device)


@pytest.mark.parametrize("name", ["input", "weight"])
def test_a_zero_gradient_does_not_hide_an_infinity(target, name):
    inputs = {"input": torch.ones(3, 70), "weight": torch.ones(2, 70)}
    inputs[name][1, 69] = torch.inf
    leaves = [x.to(target.device).requires_grad_() for x in inputs.values()]
    outputs = [function(*leaves) for function in (ak.linear, F.linear)]
    found = [torch.autograd.grad(y, leaves, torch.zeros_like(y)) for y in outputs]
    torch.testing.assert_close(*found, equal_nan=True)


@pytest.mark.parametrize(
    ("rows", "width", "columns"),
    [(192, 192, 128), (199, 301, 203), (700, 193, 129), (195, 650, 145)],
)
@pytest.mark.parametrize("density", [0.0, 0.1, 0.5])
def test_an_input_with_many_zeros(target, threads, fenced, rows, width, columns, density):
    if target.interpreted:
        pytest.skip("only the CPU kernels look for zeros")
    threads(3)
    draw = Draw((rows,), width, columns, True)
    draw.inputs["input"] *= torch.rand(rows, width) < density
    draw.inputs["input"][1] = torch.randn(width)  # a full row, which the sample misses
    assert_parity([draw], torch.float32, target.device)


@pytest.mark.parametrize("name", ["input", "weight", "gradient"])
@pytest.mark.parametrize("value", [torch.inf, torch.nan])
def test_a_zero_input_does_not_hide_an_infinity(target, name, value):
    if target.interpreted:
        pytest.skip("only the CPU kernels look for zeros")
    shapes = {"input": (197, 201), "weight": (131, 201), "gradient": (197, 131)}
    tensors = {key: torch.ones(shape, device=target.device) for key, shape in shapes.items()}
    tensors["input"] *= torch.rand_like(tensors["input"]) < 0.3
    tensors[name][-1, -1] = value
    input, weight, gradient = tensors.values()
    weight.requires_grad_()
    outputs = [function(input, weight) for function in (ak.linear, F.linear)]
    found = [(y, *torch.autograd.grad(y, weight, gradient)) for y in outputs]
    torch.testing.assert_close(*found, equal_nan=True)


def test_each_gradient_is_right_when_it_alone_is_wanted(target):
    tensors = [torch.randn(size, device=target.device) for size in [(3, 5), (3, 4), (4,)]]
    for index in range(3):
        input, weight, bias = given = [x.clone() for x in tensors]
        leaf = given[index].requires_grad_()
        outputs = [function(input.T, weight.T, bias) for function in (ak.linear, F.linear)]
        torch.testing.assert_close(*[torch.autograd.grad(y.square().sum(), leaf) for y in outputs])


def test_second_derivatives():
    input, weight = torch.randn(2, 3, 3, requires_grad=True)
    found = []
    for function in ak.linear, F.linear:
        loss = function(input, weight).square().sum()
        (first,) = torch.autograd.grad(loss, input, create_graph=True)
        found.append(torch.autograd.grad(first.square().sum(), [input, weight]))
    torch.testing.assert_close(*found)


def test_all_but_eager_float32_is_left_to_pytorch():
    input, weight = torch.randn(2, 3), torch.randn(4, 3)
    with ak.use_backend("native") as ran:
        assert ak.linear(input.bfloat16(), weight.bfloat16()).dtype == torch.bfloat16
        assert ak.linear(input[:0], weight).shape == (0, 4)
        assert ak.linear(input[:, :0], weight[:, :0], torch.ones(4)).eq(1).all()
        assert ak.linear(input.to("meta"), weight.to("meta")).is_meta
        with torch.autocast("cpu"):
            assert ak.linear(input, weight).dtype == torch.bfloat16
        torch.compile(ak.linear, backend="eager", fullgraph=True)(input, weight)
    assert not ran


@pytest.mark.parametrize(
    ("weight", "bias"),
    [
        (torch.ones(3), None),
        (torch.ones(4, 3), torch.ones(())),
        (torch.ones(4, 3), torch.ones(2, 4)),
        (torch.eye(3).to_sparse(), None),
    ],
)
def test_pytorchs_other_forms_work(weight, bias):
    input = torch.randn(2, 3)
    assert torch.equal(ak.linear(input, weight, bias), F.linear(input, weight, bias))


@pytest.mark.parametrize(
    ("weight", "bias"),
    [
        (torch.ones(4, 2), None),
        (torch.ones(4, 3).double(), None),
        (torch.ones(4, 3), torch.ones(3)),
        (torch.ones(4, 3), 1.0),
        ([[1.0] * 3], None),
        (None, None),
    ],
)
def test_bad_arguments_get_pytorchs_errors(weight, bias):
    messages = []
    for function in ak.linear, F.linear:
        with pytest.raises((RuntimeError, TypeError)) as caught:
            function(torch.ones(2, 3), weight, bias)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("real", [0, 1, 40, 280])
@pytest.mark.parametrize("spoilt", [None, "input", "weight"])
def test_rows_without_a_gradient(threads, fenced, real, spoilt):
    """They are skipped, unless that would hide a NaN."""
    threads(3)
    draw, padding = Draw((300,), 70, 67, True), torch.randperm(300)[real:]
    draw.cotangents["output"][padding] = 0
    if spoilt:
        draw.inputs[spoilt][padding[0] if spoilt == "input" else 5, 69] = torch.inf
    leaves = [each.requires_grad_() for each in draw.inputs.values()]
    found, expected = (
        torch.autograd.grad(function(*leaves), leaves, draw.cotangents["output"])
        for function in (ak.linear, F.linear)
    )
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-4, equal_nan=True)
