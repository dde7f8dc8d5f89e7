"""The GRU and `resets` on both schedules. The shared suites have only narrow layers of these."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import absa_kernels as ak
from absa_kernels.ops.recurrent import cudnn
from absa_kernels.ops.recurrent.op import gru_op
from tests.kernels.layer_cases import Case, Draw, check

pytestmark = pytest.mark.usefixtures("fenced")
narrow_and_wide = pytest.mark.parametrize("hidden", [5, 65])


def run(case, target, **options):
    check(case, case.op, device=target.device, **options)


@pytest.mark.parametrize(
    ("gates", "resets", "ragged"), [(3, False, False), (3, True, True), (4, True, False)]
)
def test_wide_layouts(target, gates, resets, ragged):
    run(Case(gates, hidden=65, ragged=ragged, resets=resets), target)


@pytest.mark.parametrize("gates", [3, 4])
def test_wide_and_time_major(target, gates):
    def turned(x):
        tokens = {name: getattr(x, name).transpose(0, 1) for name in ("input", "resets")}
        output, *state = case.op(x._replace(**tokens, time_major=True))
        return output.transpose(0, 1), *state

    case = Case(gates, (2, 0, 3), hidden=65, resets=True)
    check(case, turned, device=target.device)


@narrow_and_wide
def test_a_gru_without_state_or_biases(target, hidden):
    run(Case(3, (2, 3), hidden, directions=1, state=False, bias=False), target)


@narrow_and_wide
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_gru_in_half_precision(target, hidden, dtype):
    """The bound is twice the error of `torch.gru`. The reference would compute in float32."""
    stock = partial(cudnn.call, gru_op)
    run(Case(3, (3, 2), hidden, directions=1), target, dtype=dtype, stock=stock)


@pytest.mark.parametrize("magnitude", [1e-3, 1e2])
def test_a_gru_on_tiny_and_huge_inputs(target, magnitude):
    run(Case(3, (3, 2), 20, directions=1, magnitude=magnitude), target, draws=3)


@pytest.mark.parametrize("lengths", [(), (0, 0)])
@narrow_and_wide
def test_a_gru_without_tokens(target, hidden, lengths):
    run(Case(3, lengths, hidden, ragged=True, resets=True), target)


@narrow_and_wide
@pytest.mark.parametrize("gates", [3, 4])
def test_a_reset_stops_nan(target, hidden, gates):
    case = Case(gates, (4,), hidden, spare=0)
    draw = Draw(case, case.op)
    draw.resets = torch.tensor([[True, False, True, True]])
    draw.inputs["input"][0, 2] = draw.inputs["h0"][0] = torch.nan
    output = draw.ours(**{name: x.to(target.device) for name, x in draw.inputs.items()})["output"]
    assert output[0].isnan().any(1).tolist() == [False, False, True, False]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    case=st.builds(
        Case,
        gates=st.integers(3, 4),
        lengths=st.lists(st.integers(0, 5), min_size=1, max_size=20).map(tuple),
        hidden=st.integers(1, 200),
        directions=st.integers(1, 2),
        spare=st.integers(0, 2),
        **dict.fromkeys(["ragged", "state", "bias", "resets"], st.booleans()),
    )
)
def test_any_call(target, case):
    run(case, target)


def test_tanh_is_correctly_rounded_where_its_slope_cancels(target):
    """Backward takes 1 − tanh², which has only the digits that tanh has in its last places."""
    x = torch.linspace(3, 6, 64).repeat(2, 1) * torch.tensor([[1], [-1]])
    gates = torch.full((2, 1, 1, 4, 64), 100.0)  # every other factor of c is 1
    gates[:, 0, 0, 2] = x
    weight = torch.zeros(1, 256, 64, device=target.device)
    _, (_, c) = ak.lstm_recurrence(gates.flatten(-2).to(target.device), weight)
    assert (c[0].cpu() - x.double().tanh()).abs().max() < 0.6 * 2**-24  # of its last place
