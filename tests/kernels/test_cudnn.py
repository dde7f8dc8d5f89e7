"""The route to cuDNN. On the CPU, the same calls of PyTorch reach its CPU kernels instead."""

import gc
import subprocess
import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_kernels.diagnostics.timings.workload import without_tf32
from absa_kernels.ops.recurrent import cudnn
from tests.kernels import plain_cudnn
from tests.kernels.layer_cases import Case, Draw, check
from tests.kernels.parity import evaluate

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

pytestmark = pytest.mark.filterwarnings(
    "error:RNN module weights are not part of", "ignore:LSTM with projections is not supported"
)


@pytest.fixture(params=["lengths on the host", "lengths on the device"])
def route(request, monkeypatch):
    """`route(case)` is the function that runs the case's calls."""
    on_host = request.param.endswith("host")
    monkeypatch.setattr(cudnn, "_can_pack", lambda x: on_host)

    def run(op, x):
        return cudnn.call(op, x._replace(lengths=x.lengths.cpu()) if on_host else x)

    return lambda case: partial(run, case.op)


layouts = {
    "lengths": st.lists(st.integers(0, 5), max_size=6).map(tuple),
    "hidden": st.integers(3, 9),
    "directions": st.integers(1, 2),
    "spare": st.integers(0, 2),
    **dict.fromkeys(["ragged", "state", "bias"], st.booleans()),
}
lstms = st.builds(
    Case,
    gates=st.just(4),
    projection=st.sampled_from([0, 0, 2]),
    projected=st.booleans(),
    **layouts,
)


@settings(max_examples=80)
@given(case=lstms | st.builds(Case, gates=st.just(3), **layouts))
def test_any_call(route, case):
    check(case, route(case), device=DEVICE)


@given(case=lstms | st.builds(Case, gates=st.just(3), **layouts))
def test_the_layer_that_measures_cudnns_error_is_right(case):
    """Or else it would widen the bounds without anyone noticing."""
    case = replace(case, lengths=(*case.lengths, 2))
    check(case, plain_cudnn.layer)
    assert plain_cudnn.in_place_of_our_route(lambda: "ran without cuDNN") is None


@pytest.mark.parametrize("gates", [3, 4])
def test_time_major_calls_with_lengths(route, gates):
    case = Case(gates)

    def run(x):
        turned = x._replace(input=x.input.transpose(0, 1).contiguous(), time_major=True)
        output, *state = route(case)(turned)
        assert output.is_contiguous()
        return output.transpose(0, 1), *state

    check(case, run, device=DEVICE)


@pytest.mark.parametrize("gates", [3, 4])
def test_the_state_stands_still_over_long_padding(route, gates):
    case = Case(gates, (2, 0, 1), spare=300)
    check(case, route(case), device=DEVICE)


def test_an_infinite_gate_saturates(route):
    case = Case(4, projected=True)
    draw = Draw(case, route(case))
    draw.inputs["input"][0, 0, :2] = torch.tensor([torch.inf, -torch.inf])
    inputs = {name: x.to(DEVICE) for name, x in draw.inputs.items()}
    torch.testing.assert_close(draw.ours(**inputs), draw.stock(**inputs))


@pytest.mark.parametrize("gates", [3, 4])
@pytest.mark.parametrize("layout", ["whole", "time-major", "step"])
def test_calls_without_lengths(gates, layout):
    case = Case(gates, (3, 3, 3), directions=1, spare=0)
    draw = Draw(case, None)
    x = draw.call(**{name: x.to(DEVICE) for name, x in draw.inputs.items()})
    x = x._replace(lengths=None, max_length=None, time_major=layout == "time-major")
    if layout == "step":
        x = x._replace(input=x.input[:, 0], h0=x.h0[0], c0=x.c0 if x.c0 is None else x.c0[0])
    found = cudnn.call(case.op, x)
    torch.testing.assert_close(found, case.op.reference(x))
    assert all(result.is_contiguous() for result in found)


def test_no_step_is_run_from_python(route):
    def calls(case):
        draw = Draw(case, route(case))
        with mock.patch.object(torch, "gru", wraps=torch.gru) as gru:
            draw.ours(**{name: x.to(DEVICE) for name, x in draw.inputs.items()})
        return gru.call_count

    assert calls(Case(3)) == 1
    assert calls(Case(3, resets=True)) == 0  # which cuDNN cannot express


def test_lengths_on_the_device_are_never_read():
    """A meta tensor has no values, so reading one raises."""
    for case in Case(4, (5,), ragged=True, spare=0), Case(3), Case(4, projection=2):
        draw = Draw(case, partial(cudnn.call, case.op))
        found = draw.ours(**{name: x.to("meta") for name, x in draw.inputs.items()})
        assert [x.shape for x in found.values()] == [x.shape for x in draw.cotangents.values()]


@pytest.mark.parametrize("gates", [3, 4])
def test_second_and_batched_derivatives(route, gates):
    case = Case(gates, (2, 0, 1), 2, spare=0, ragged=True)
    draw = Draw(case, route(case))
    inputs = {name: x.to(DEVICE, torch.float64) for name, x in draw.inputs.items()}

    def function(input, weight_hh):
        return tuple(draw.ours(**inputs | {"input": input, "weight_hh": weight_hh}).values())

    leaves = inputs["input"].requires_grad_(), inputs["weight_hh"].requires_grad_()
    assert torch.autograd.gradcheck(function, leaves, fast_mode=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


def test_results_can_be_changed_in_place(route):
    for case in Case(4), Case(4, (2,), spare=0):
        draw = Draw(case, route(case))
        inputs = {name: x.to(DEVICE).requires_grad_() for name, x in draw.inputs.items()}
        sum(result.relu_().sum() for result in draw.ours(**inputs).values()).backward()
        assert inputs["weight_hh"].grad.any()


@pytest.mark.parametrize("matmul", ["ieee", "tf32"])
@pytest.mark.parametrize("own", ["ieee", "tf32"])
def test_both_passes_use_tf32_only_if_matmul_and_cudnn_allow_it(monkeypatch, matmul, own):
    class Recurrence(torch.autograd.Function):
        """One node, as cuDNN's is."""

        @staticmethod
        def forward(ctx, input, state, *rest):
            seen.append(torch.backends.cudnn.rnn.fp32_precision)
            return input.new_zeros(*input.shape[:-1], state.shape[-1]), state.clone()

        @staticmethod
        def backward(ctx, *grads):
            seen.append(torch.backends.cudnn.rnn.fp32_precision)
            return (None,) * len(ctx.needs_input_grad)

    seen, case = [], Case(3, (2,), directions=1, spare=0)
    monkeypatch.setattr(torch, "gru", Recurrence.apply)
    draw = Draw(case, partial(cudnn.call, case.op))
    with without_tf32():  # which restores the settings
        torch.backends.cuda.matmul.fp32_precision = matmul
        torch.backends.cudnn.rnn.fp32_precision = own
        evaluate(draw.ours, draw.inputs, draw.cotangents, torch.float32)
        assert seen == ["tf32" if matmul == own == "tf32" else "ieee"] * 2
        assert torch.backends.cudnn.rnn.fp32_precision == own


SWITCHES = """
import itertools, torch
from absa_kernels.ops.recurrent import cudnn

root, parent, rnn = torch.backends, torch.backends.cudnn, torch.backends.cudnn.rnn
torch.backends.cuda.matmul.fp32_precision = "ieee"
VALUES = "none", "ieee", "tf32"

def responses():
    before, found = root.fp32_precision, []
    for root.fp32_precision in (*VALUES, before):
        found.append([switch.fp32_precision for switch in (parent, parent.conv, rnn)])
    return before, found

for own in None, *VALUES:
    if own:
        rnn.fp32_precision = own
    for parent.fp32_precision, root.fp32_precision in itertools.product(VALUES, VALUES):
        before = responses()
        with cudnn._PRECISION:
            assert rnn.fp32_precision != "tf32"
        assert responses() == before, (own, before, responses())
"""


def test_recurrences_still_follow_the_global_tf32_switch_afterwards():
    """In a new process, since no value puts a switch back into the state that it starts in."""
    result = subprocess.run([sys.executable, "-c", SWITCHES], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_backward_that_raises_gives_the_tf32_setting_back():
    """Otherwise one lack of memory would make `cudnn.allow_tf32` raise for the rest of the run."""

    class Failing(torch.autograd.Function):
        @staticmethod
        def forward(ctx, input, state, *rest):
            return input.new_zeros(*input.shape[:-1], state.shape[-1]), state.clone()

        @staticmethod
        def backward(ctx, *grads):
            raise torch.OutOfMemoryError

    case = Case(3, (2,), directions=1, spare=0)
    draw = Draw(case, partial(cudnn.call, case.op))
    with without_tf32(), mock.patch.object(torch, "gru", Failing.apply):
        torch.backends.cudnn.rnn.fp32_precision = "tf32"
        with pytest.raises(torch.OutOfMemoryError):
            evaluate(draw.ours, draw.inputs, draw.cotangents, torch.float32)
        gc.collect()
        assert torch.backends.cudnn.rnn.fp32_precision == "tf32"
