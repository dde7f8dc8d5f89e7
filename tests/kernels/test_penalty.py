"""The penalties against values worked out by hand, and alone against fused."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import absa_kernels as ak
from tests.kernels.attention_cases import Case, Draw
from tests.kernels.parity import DTYPES, assert_parity, poisoned

pytestmark = pytest.mark.usefixtures("fenced")

# Rows a, b, c: a·a = b·b = 1/2, c·c = 1, a·b = 1/4, a·c = 0, b·c = 1/2.
# The mean p of b and c is (0, 1/4, 3/4): p·p = 5/8, a·p = 1/8.
WEIGHTS = [[[0.5, 0.5, 0.0], [0.0, 0.5, 0.5], [0.0, 0.0, 1.0]]]
LAST_TWO = [[False, True, True]]
BY_HAND = {
    "sparse": (lambda t: ak.Sparse(), 1.0),
    "sparse-pooled": (lambda t: ak.Sparse(t(LAST_TWO)), 1 / 2 + 3 / 8),
    "sparse-empty-pool": (lambda t: ak.Sparse(t([[False] * 3])), 1.0),
    "orthogonal": (lambda t: ak.Orthogonal(), (2 / 4 + 2 / 16 + 2 / 4) ** 0.5),
    "orthogonal-pooled": (
        lambda t: ak.Orthogonal(pooled=t(LAST_TWO)),
        (1 / 4 + 9 / 64 + 2 / 64) ** 0.5,
    ),
    "entropy": (lambda t: ak.Entropy(), 2 * math.log(2)),
    "guided": (lambda t: ak.Guided(1 / 3), 1 - math.exp(-1 / 2)),
    "overlapping": (lambda t: ak.Orthogonal(t([True])), 1.0),
    "supervised": (
        lambda t: ak.Supervised(
            t([[[1.0, 9.0, 9.0], [9.0, 0.25, 9.0], [9.0, 9.0, 9.0]]]),
            t([[[True, False, False], [False, True, False], [False, False, False]]]),
        ),
        1 / 4 + 1 / 16,
    ),
}


@pytest.mark.parametrize("name", BY_HAND)
def test_values_by_hand(target, name):
    def tensor(values):
        return torch.tensor(values, device=target.device)

    make, expected = BY_HAND[name]
    weights, zeros = tensor(WEIGHTS), tensor(WEIGHTS) * 0
    fused = ak.dot_attention(zeros, zeros, zeros, bias=weights.log(), penalty=make(tensor))
    assert fused.penalty.item() == pytest.approx(expected, rel=1e-6)
    assert ak.attention_penalty(weights, make(tensor)).item() == pytest.approx(expected, rel=1e-6)


def test_gradient_by_hand(target):
    weights = torch.tensor([[[0.5, 0.5], [1.0, 0.0]]], device=target.device, requires_grad=True)
    ak.attention_penalty(weights, ak.Orthogonal()).backward()
    # G = M Mᵀ − I = [[−1/2, 1/2], [1/2, 0]], and the gradient is 2 G M / |G|.
    expected = 2 * torch.tensor([[[0.25, -0.25], [0.25, 0.25]]]) / 0.75**0.5
    torch.testing.assert_close(weights.grad.cpu(), expected)


@pytest.mark.parametrize("penalty", [ak.Sparse(), ak.Orthogonal()], ids=["sparse", "orthogonal"])
def test_gradient_is_zero_where_the_penalty_is(target, penalty):
    weights = torch.eye(3, device=target.device)[None].requires_grad_()
    value = ak.attention_penalty(weights, penalty)
    value.backward()
    assert value.item() == 0
    assert (weights.grad == 0).all()


def test_rows_need_not_sum_to_one(target):
    weights = torch.tensor([[[2.0, 0.0], [0.0, -0.5], [0.0, 0.0]]], device=target.device)
    assert ak.attention_penalty(weights, ak.Sparse()).item() == pytest.approx(3 + 3 / 4)


def alone(draw):
    """The draw's penalty, as a function of its weights."""

    def ours(weights):
        return {"penalty": ak.attention_penalty(weights, **draw.keywords(weights.device))}

    weights = poisoned(draw.stock(**draw.inputs)["weights"], draw.real_weights)
    return SimpleNamespace(
        inputs={"weights": weights},
        cotangents={"penalty": draw.cotangents["penalty"]},
        ours=ours,
        stock=draw.stock_penalty,
    )


CASES = {
    "sparse": Case(penalty="sparse", pooled=True),
    "orthogonal": Case(penalty="orthogonal", pooled=True, overlapping=True),
    "supervised": Case(penalty="supervised"),
    "entropy": Case(penalty="entropy"),
    "guided": Case(penalty="guided"),
    "distilled": Case(penalty="distilled"),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_against_the_oracle(target, name, ragged, dtype):
    case = replace(CASES[name], queries=6, ragged=ragged, holes=True, query_mask=True)
    assert_parity([alone(Draw(case, seed)) for seed in range(2)], dtype, target.device)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("sizes", [{"lengths": (300, 2), "queries": 40}, {"lengths": ()}], ids=str)
def test_large_and_empty(target, name, sizes):
    case = replace(CASES[name], overlapping=False, **sizes)
    assert_parity([alone(Draw(case))], torch.float32, target.device)


@pytest.mark.parametrize("name", ["sparse", "orthogonal"])
def test_equals_the_fused_value_when_bias_silences_a_query(target, name):
    draw = Draw(replace(CASES[name], lengths=(1, 2, 6), queries=8, bias=True, ragged=True))
    assert not draw.attending.all()
    fused = draw.ours(**{key: x.to(target.device) for key, x in draw.inputs.items()})
    value = ak.attention_penalty(fused["weights"], **draw.keywords(target.device))
    torch.testing.assert_close(value, fused["penalty"])
