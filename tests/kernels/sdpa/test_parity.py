"""Tiled attention against float64, on every back end."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_kernels.ops.sdpa import native
from tests.kernels.parity import evaluate
from tests.kernels.sdpa.cases import PENALTIES, Case, Draw, check
from tests.plans import forget_plans

pytestmark = pytest.mark.usefixtures("fenced")
every_penalty = pytest.mark.parametrize("penalty", [None, *PENALTIES])
sweep = pytest.mark.slow_if_interpreted

EVERYTHING = Case(share=2, causal=True, bias="hkl", mask="bkl", dropout=0.3, weights=True)
LONG = Case(keys=(300,), queries=(290,), heads=1, share=2, width=16, value_width=16)


@every_penalty
def test_all_features_at_once(target, penalty):
    check(replace(EVERYTHING, penalty=penalty, heads=1, projected=True), target)


@sweep
@every_penalty
@pytest.mark.parametrize("queries", [(21, 33), (1, 4) * 12], ids=["wide", "narrow"])
@pytest.mark.parametrize("size", [1e-3, 1, 1e2])
def test_tiny_and_huge_activations(target, penalty, queries, size):
    keys = (150, 9) * (len(queries) // 2)
    check(Case(keys=keys, queries=queries, penalty=penalty, size=size), target, draws=4)


@sweep
@every_penalty
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_half_precision(target, penalty, dtype):
    check(replace(EVERYTHING, penalty=penalty, dtype=dtype), target, draws=2)


@every_penalty
@pytest.mark.parametrize("size", [1e-3, 1, 3])
def test_products_in_bfloat16(target, monkeypatch, penalty, size):
    """A processor without the instruction takes the same words apart, and sums them alike."""
    if target.backend != "native":
        pytest.skip("this choice is the CPU's")
    case = Case(width=33, value_width=64, penalty=penalty, size=size, dtype=torch.bfloat16)
    draw, found = Draw(case, 0), []
    for rounds in False, True:
        monkeypatch.setattr(native, "rounds_products", lambda rounds=rounds: rounds)
        forget_plans()
        check(case, target, draws=2)
        found.append(evaluate(draw.ours, draw.inputs, draw.cotangents, case.dtype)["d_value"])
    assert not torch.equal(*found)


@sweep
@pytest.mark.parametrize("letters", ["", "k", "l", "bl", "hl", "kl", "hkl", "bkl", "bhkl"])
def test_a_bias_or_a_mask_that_broadcasts(target, letters):
    check(Case(mask=letters, penalty="entropy"), target)
    if "l" in letters:  # or its gradient is zero, and any rounding is a relative error
        check(Case(bias=letters, penalty="entropy"), target)


@sweep
@pytest.mark.parametrize(
    "change",
    [
        {"keys": (0, 0), "spare": 0},
        {"keys": (0, 5), "queries": (4, 0)},
        {"queries": (0, 0), "spare": 0},
        {"keys": (), "queries": ()},
        {"heads": 0},
        {"value_width": 0},
        {"width": 300, "value_width": 1},
        {"queries": (1, 1), "share": 4, "spare": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("penalty", [None, "heads"])
def test_special_forms(target, change, penalty):
    check(Case(penalty=penalty, **change), target)


@sweep
@every_penalty
@pytest.mark.parametrize("causal", [False, True])
def test_threads_share_one_sequence_and_give_the_same_bits(target, threads, penalty, causal):
    threads(3)
    case = replace(LONG, penalty=penalty, causal=causal, bias="kl", dropout=0.1)
    check(case, target)
    draw = Draw(case, 0)
    first, second = (
        evaluate(draw.ours, draw.inputs, draw.cotangents, case.dtype, target.device) for _ in "12"
    )
    assert all(torch.equal(first[name], second[name]) for name in first)


@sweep
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("result", ["output", "penalty", "weights"])
def test_the_gradient_of_one_result_alone(target, penalty, result):
    draw = Draw(replace(EVERYTHING, penalty=penalty), 0)
    alone = {result: draw.cotangents[result]}
    found = evaluate(draw.ours, draw.inputs, alone, torch.float32, target.device)
    expected = evaluate(draw.stock, draw.inputs, alone, torch.float64)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@st.composite
def cases(draw):
    sentences = draw(st.integers(1, 3))
    lengths = st.tuples(*[st.integers(0, 6) | st.integers(0, 200)] * sentences)
    return Case(
        keys=draw(lengths),
        queries=draw(lengths),
        heads=draw(st.integers(1, 3)),
        share=draw(st.integers(1, 3)),
        width=draw(st.integers(1, 80)),
        value_width=draw(st.integers(1, 80)),
        spare=draw(st.sampled_from([None, 0, 70])),
        causal=draw(st.booleans()),
        bias=draw(st.sampled_from([None, "bl", "kl", "hkl", "bhkl"])),
        mask=draw(st.sampled_from([None, "bl", "k", "bhkl"])),
        penalty=draw(st.sampled_from([None, *PENALTIES])),
        dropout=draw(st.sampled_from([0, 0.4])),
        weights=draw(st.booleans()),
        projected=draw(st.booleans()),
    )


@sweep
@settings(max_examples=40)
@given(case=cases(), count=st.integers(1, 4))
def test_any_call(target, threads, case, count):
    threads(count)
    draw = Draw(case, 0)
    found = evaluate(draw.ours, draw.inputs, draw.cotangents, torch.float32, target.device)
    expected = evaluate(draw.stock, draw.inputs, draw.cotangents, torch.float64)
    for name, exact in expected.items():
        assert (found[name] - exact).norm() <= 1e-5 * max(exact.norm(), 1), name
