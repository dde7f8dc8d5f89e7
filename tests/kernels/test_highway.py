import pytest
import torch

import absa_kernels as ak
from tests.kernels.parity import assert_parity


class Draw:
    def __init__(self, rows, width, magnitude=1.0):
        self.inputs = {
            "input": magnitude * torch.randn(rows, width),
            "weight": torch.randn(width, width) / width**0.5,
            "shift": magnitude * torch.randn(rows, width),
            "gate_weight": torch.randn(width, width) / width**0.5,
            "gate_bias": magnitude * torch.randn(width),
        }
        self.scale = torch.rand(rows)
        self.cotangents = {"output": torch.randn(rows, width)}

    def ours(self, **inputs):
        return {"output": ak.highway(**inputs, scale=self.scale.to(inputs["input"]))}

    def stock(self, input, weight, shift, gate_weight, gate_bias):
        gate = torch.sigmoid(input @ gate_weight.T + gate_bias)
        mixed = gate * torch.tanh(input @ weight.T + shift) + (1 - gate) * input
        return {"output": self.scale.to(input)[:, None] * mixed}


@pytest.mark.parametrize(
    ("rows", "width", "magnitude"),
    [(1, 1, 1), (9, 21, 1e-3), (40, 21, 1e2), (201, 100, 1), (811, 40, 1)],
)
def test_parity(target, threads, fenced, rows, width, magnitude):
    threads(3)
    with ak.use_backend(None) as ran:
        assert_parity([Draw(rows, width, magnitude)], torch.float32, target.device)
    assert ran == {target.backend} or (target.device != "cpu" and target.backend != "triton")


def test_each_gradient_is_right_when_it_alone_is_wanted(target):
    draw = Draw(5, 3)
    for name in [*draw.inputs, "scale"]:
        inputs = {key: x.to(target.device, copy=True) for key, x in draw.inputs.items()}
        leaf = (draw.scale if name == "scale" else inputs[name]).requires_grad_()
        outputs = [function(**inputs)["output"] for function in (draw.ours, draw.stock)]
        torch.testing.assert_close(*[torch.autograd.grad(y.square().sum(), leaf) for y in outputs])


def test_second_derivatives():
    draw, found = Draw(5, 3), []
    leaves = [x.requires_grad_() for x in draw.inputs.values()]
    for function in draw.ours, draw.stock:
        loss = function(**draw.inputs)["output"].square().sum()
        (first,) = torch.autograd.grad(loss, leaves[0], create_graph=True)
        found.append(torch.autograd.grad(first.square().sum(), leaves))
    torch.testing.assert_close(*found)


def test_all_but_eager_float32_is_left_to_pytorch():
    draw = Draw(40, 21)
    expected = draw.stock(**draw.inputs)
    with ak.use_backend("native") as ran:
        assert_parity([draw], torch.float16, "cpu")
        assert Draw(0, 3).ours(**Draw(0, 3).inputs)["output"].shape == (0, 3)
        with torch.autocast("cpu"):
            torch.testing.assert_close(draw.ours(**draw.inputs), expected, atol=0.05, rtol=0)
        compiled = torch.compile(draw.ours, backend="eager", fullgraph=True)
        torch.testing.assert_close(compiled(**draw.inputs), expected)
    assert not ran


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["input", "weight", "shift", "gate_weight", "gate_bias", "scale"])
def test_bad_arguments_are_named(name, dtype):
    draw = Draw(5, 3)
    given = {key: x.to(dtype) for key, x in (draw.inputs | {"scale": draw.scale}).items()}
    with pytest.raises(ValueError, match=f"^{name} must"):
        ak.highway(**given | {name: given[name][None]})
    with pytest.raises(TypeError, match=f"^{name} must be a tensor"):
        ak.highway(**given | {name: None})
    with pytest.raises(TypeError, match=r"must be torch\.float"):
        ak.highway(**given | {name: given[name].half()})
