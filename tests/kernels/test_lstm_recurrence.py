"""The recurrence against a float64 oracle, on every back end."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import absa_kernels as ak
from tests.kernels.lstm_cases import Case, Draw, check
from tests.kernels.parity import evaluate

pytestmark = pytest.mark.usefixtures("fenced")


def interpreting_triton(target):
    """Its time grows with the square of the width, and it counts any width over 64 as wide."""
    return target.backend == "triton" and target.interpreted


@pytest.fixture(params=["narrow", "wide"])
def hidden(request, target):
    return 13 if request.param == "narrow" else 70 if interpreting_triton(target) else 140


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("state", [False, True])
def test_layouts(target, ragged, directions, state):
    check(Case(ragged=ragged, directions=directions, state=state), target)


@pytest.mark.parametrize("hidden", [1, 8, 31, 50, 65, 300])
def test_widths(target, threads, hidden):
    threads(2)
    check(Case((4, 0, 2), hidden, ragged=True), target)


def test_many_sentences(target, threads, hidden):
    threads(2)
    count = 37 if target.interpreted else 150
    check(Case(tuple(n * 7 % 5 for n in range(count)), hidden, directions=1), target)


@pytest.mark.parametrize("lengths", [(), (0, 0)])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("spare", [0, 2])
def test_no_tokens(target, lengths, ragged, spare):
    check(Case(lengths, ragged=ragged, spare=spare), target)


@pytest.mark.parametrize("used", ["output", "h_n", "c_n"])
def test_one_output_used(target, hidden, used):
    check(Case((3, 0, 2), hidden, used=(used,)), target)


@pytest.mark.parametrize("magnitude", [1e-3, 1e2])
@pytest.mark.slow_if_interpreted
def test_tiny_and_huge_inputs(target, hidden, magnitude):
    check(Case((4, 2, 3), hidden, magnitude=magnitude), target, draws=3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision(target, hidden, dtype):
    check(Case((5, 0, 2), hidden), target, dtype)


@given(
    case=st.builds(
        Case,
        lengths=st.lists(st.integers(0, 6), min_size=1, max_size=14).map(tuple),
        hidden=st.integers(1, 40) | st.integers(130, 200),
        directions=st.integers(1, 2),
        ragged=st.booleans(),
        spare=st.integers(0, 2),
        state=st.booleans(),
        seed=st.integers(0, 1000),
    ),
    count=st.integers(1, 5),
)
@pytest.mark.slow_if_interpreted
def test_any_call(target, threads, case, count):
    if interpreting_triton(target):  # triton/test_recurrence.py has the full sweep, marked slow
        lengths = tuple(length % 4 for length in case.lengths[:5])
        case = replace(case, lengths=lengths, hidden=case.hidden // (1 + case.hidden // 130))
    threads(count)
    check(case, target)


def test_same_bits_every_time_and_without_gradients(target, threads, hidden):
    threads(2)
    draw = Draw(Case((3, 1, 2) if target.interpreted else (9, 3, 20, 14) * 5, hidden))
    arguments = draw.ours, draw.inputs, draw.cotangents, torch.float32, target.device
    first, second = evaluate(*arguments), evaluate(*arguments)
    assert all(torch.equal(first[name], second[name]) for name in first)
    inference = draw.ours(**{name: x.to(target.device) for name, x in draw.inputs.items()})
    assert all(torch.equal(first[name], x.cpu().double()) for name, x in inference.items())


def test_nan_in_a_real_token_reaches_its_sentence_only(target, hidden):
    draw = Draw(Case((3, 3), hidden, directions=1, spare=1))
    draw.inputs["gates"][0, 1, 0, 0] = torch.nan
    output = draw.ours(**{name: x.to(target.device) for name, x in draw.inputs.items()})["output"]
    assert output[0, 0].isfinite().all()
    assert output[0, 2].isnan().all()
    assert (output[0, 3] == 0).all()
    assert output[1].isfinite().all()


@pytest.mark.parametrize(("gate", "function"), [(0, torch.sigmoid), (2, torch.tanh)])
def test_activations_keep_their_digits_over_the_whole_range(target, gate, function):
    magnitudes = torch.cat([torch.logspace(-30, 1, 254), torch.tensor([1e30, torch.inf])])
    x = torch.cat([magnitudes, -magnitudes]).view(-1, 16)
    gates = torch.full((len(x), 1, 1, 4, 16), 100.0)  # every other factor of c is 1
    gates[:, 0, 0, gate] = x
    weight = torch.zeros(1, 64, 16, device=target.device)
    _, (_, c) = ak.lstm_recurrence(gates.flatten(-2).to(target.device), weight)
    torch.testing.assert_close(c[0].cpu().double(), function(x.double()), rtol=2e-6, atol=1e-37)
