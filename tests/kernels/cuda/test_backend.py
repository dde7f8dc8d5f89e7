"""The Python side of the back end, against the emulated library: choice, arguments and errors."""

import warnings
from types import SimpleNamespace

import pytest
import torch

import absa_kernels as ak
from absa_kernels import backends
from absa_kernels.backends import cuda
from absa_kernels.backends.status import Status
from absa_kernels.core import selection
from absa_kernels.core.plan import Plan
from absa_kernels.ops.recurrent import cuda as lstm_cuda
from absa_kernels.ops.recurrent.inputs import LSTMInputs
from absa_kernels.ops.recurrent.op import lstm_op
from tests.kernels.cuda.emulation import GPUS, KIB, STREAM, small_gpu
from tests.kernels.lstm_cases import Case, Draw

GPU = small_gpu(2, 7200)
UNSUPPORTED_REASON = cuda.unsupported_reason  # emulation replaces it


def run(hidden=21):
    draw = Draw(Case((2, 1), hidden))
    return draw.ours(**draw.inputs)["output"]


def layer(sentences, hidden, directions=1, dtype=torch.float32):
    gates = torch.empty(sentences, 0, directions * 4 * hidden, dtype=dtype)
    weight_hh = torch.empty(4 * hidden, hidden, dtype=dtype)
    return LSTMInputs(gates, weight_hh, weight_hh_reverse=weight_hh if directions == 2 else None)


@pytest.fixture
def auto(monkeypatch):
    """`auto(x)` is the choice on a GPU, where `triton` has the status `auto.triton`."""

    def choose(x):
        return selection.select(lstm_op, x, selection.Call("auto")).backend

    choose.triton = Status(True, True)
    triton = SimpleNamespace(status=lambda: choose.triton, unsupported_reason=lambda device: None)
    monkeypatch.setattr(backends, "preferred", lambda device: ["cuda", "triton"])
    monkeypatch.setattr(backends, "runtime", {"cuda": cuda, "triton": triton}.get)
    monkeypatch.setattr(lstm_op, "kernels", {"cuda": lstm_cuda.Plan, "triton": Plan}.get)
    monkeypatch.setattr(lstm_op, "plan", lambda backend, x: None)
    selection.warn_once.cache_clear()
    return choose


def test_a_launch_is_on_the_current_stream_of_the_tensors_device(emulate):
    with emulate(GPU) as log:
        run()
        assert (log.launches, log.stream) == (1, STREAM)
        cuda.call("absa_cuda_check_driver", 3)
        cuda.torch.cuda.device.assert_called_with(3)
        cuda.stream(3)
        cuda.internals.raw_stream.assert_called_with(3)


def test_tensors_need_no_more_than_their_own_alignment(emulate):
    draw = Draw(Case((2, 1), 21))
    shifted = {
        name: torch.empty(x.numel() + 1)[1:].view_as(x).copy_(x) for name, x in draw.inputs.items()
    }
    with emulate(GPU):
        torch.testing.assert_close(draw.ours(**shifted), draw.ours(**draw.inputs), rtol=0, atol=0)


@pytest.mark.parametrize(
    "function",
    [
        "cudaGetDevice",
        "cudaDeviceGetAttribute",
        "cudaFuncSetAttribute",
        "cudaFuncGetAttributes",
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor",
        "cudaLaunchKernelEx",
    ],
)
def test_a_failed_cuda_call_is_named(emulate, function):
    failure = pytest.raises(RuntimeError, match=f"{function}: unknown error")
    with emulate(GPU._replace(failing=function.encode())), failure:
        run()


def test_forced_on_weights_that_do_not_fit(emulate):
    with emulate(GPU), pytest.raises(RuntimeError, match="weights of 40 hidden units do not fit"):
        run(40)


def test_a_layer_whose_backward_alone_does_not_fit_is_refused(emulate):
    with emulate(small_gpu(32, 10 * KIB)):
        assert [plan.teams for plan in lstm_cuda._plans(layer(1, 128))] == [1, 0]
        assert "do not fit" in lstm_cuda.Plan.unsupported_reason(layer(1, 128))


def test_only_gpu_tensors_are_served():
    assert UNSUPPORTED_REASON(torch.device("cuda", 1)) is None
    assert "the tensors are on cpu" in UNSUPPORTED_REASON(torch.device("cpu"))


def test_status_says_what_is_missing(emulate):
    def reason():
        status = ak.info()["backends"]["cuda"]
        assert status["built"]
        assert status["available"] == (status["reason"] is None)
        return status["reason"]

    with emulate(GPU):
        assert reason() is None
    with emulate(GPU):
        cuda.torch.version.hip = "7.0"
        assert "ROCm" in reason()
    with emulate(GPU):
        cuda.torch.cuda.is_available.return_value = False
        assert "no GPU" in reason()
    with emulate(GPU._replace(failing=b"cudaGetDeviceCount")):
        assert "driver" in reason()


@pytest.mark.parametrize(
    ("gpu", "shape", "expected"),
    [
        *[(gpu, (25, 300, directions), "cuda") for gpu in GPUS for directions in (1, 2)],
        ("H100", (64, 50, 2), "triton"),  # narrow
        ("H100", (64, 65, 2), "cuda"),
        ("H100", (256, 300), "cuda"),
        ("T4", (25, 512), "triton"),  # too wide
    ],
    ids=str,
)
def test_without_autotuning_auto_chooses_in_silence(emulate, auto, gpu, shape, expected):
    with emulate(GPUS[gpu]), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert auto(layer(*shape)) == expected


def test_auto_keeps_a_narrow_layer_when_triton_is_missing(emulate, auto):
    auto.triton = Status(False, False, "not installed")
    with emulate(GPUS["H100"]), pytest.warns(RuntimeWarning, match="not installed"):
        assert auto(layer(64, 50, 2)) == "cuda"


def test_auto_warns_once_and_moves_on_without_cooperative_launch(emulate, auto):
    gpu = GPUS["H100"]._replace(cooperative=False)
    with emulate(gpu), pytest.warns(RuntimeWarning, match="no cooperative launch") as caught:
        assert [auto(layer(25, 300)), auto(layer(26, 300))] == ["triton"] * 2
    assert len(caught) == 1
