"""A training call gives a GPU few launches and copies, since each costs more than it takes to run.

The CPU stands in. Our kernels are counted and not run, and all else is counted by dispatch.
"""

import contextlib
import sys
from functools import partial
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import absa_kernels as ak
from absa_kernels.backends import cuda, internals
from absa_kernels.layout import spans
from absa_kernels.ops.recurrent.op import RecurrentOp
from tests.kernels.cuda.emulation import GPUS, emulating
from tests.targets import TARGETS, Target

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or Target("triton") not in TARGETS,
    reason="it needs Triton's interpreter, which is for Linux without a GPU",
)
LENGTHS = torch.tensor([4, 6, 1])
FREE = "new_empty", "empty", "empty_like", "unsafe_split", "_unsafe_view"  # as views are


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if not function.is_view and (name := function.overloadpacket.__name__) not in FREE:
            self.names.append(name)
        return function(*arguments, **keywords or {})


@contextlib.contextmanager
def counting():
    """Yields the names of the launches. The call takes its eager route, as if nobody watched."""
    from absa_kernels.backends.triton.launch import Launcher

    with Launches() as mode, mock.patch.object(internals, "dispatch_modes", return_value=0):
        log, call = mode.names.append, cuda.call
        with (
            mock.patch.object(Launcher, "__call__", lambda self, *_: log(self.function.__name__)),
            mock.patch.object(
                cuda, "call", lambda name, *a: log(name) if "launch" in name else call(name, *a)
            ),
            mock.patch.object(spans, "send", lambda tensor, device: log("upload") or tensor),
            mock.patch.object(RecurrentOp, "lengths_to_send", lambda op, *_: (*op.lengths,)),
        ):
            yield mode.names


def launches(function, leaves):
    """Those of forward and those of backward."""
    with counting() as forward:
        results = function()
    cotangents = [torch.ones_like(result) for result in results]
    with counting() as backward:
        torch.autograd.grad(results, leaves, cotangents)
    return forward, backward


@pytest.fixture(params=[("triton", 50), ("cuda", 50), ("cuda", 300)], ids=str)
def hidden(request):
    backend, hidden = request.param
    with emulating(GPUS["H100"]) if backend == "cuda" else ak.use_backend(backend):
        yield hidden


@pytest.mark.parametrize("kind", [ak.LSTM, ak.GRU])
@pytest.mark.parametrize("shape", [(3, 6), (6, 3), (11,)], ids=["padded", "time-major", "ragged"])
@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("resets", [False, True])
def test_a_layer(hidden, kind, shape, directions, resets):
    layer = kind(8, hidden, batch_first=shape[0] == 3, bidirectional=directions == 2)
    x = torch.randn(*shape, 8, requires_grad=True)
    options = {"lengths": LENGTHS, "resets": torch.rand(shape) < 0.3 if resets else None}
    forward, backward = launches(lambda: layer(x, **options)[:1], [x, *layer.parameters()])
    assert len(forward) <= 2 + directions, forward
    assert len(backward) <= 3 + 2 * directions, backward
    assert (forward + backward).count("upload") == 1


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize(
    "penalty",
    [ak.Sparse(), ak.Orthogonal(), ak.Supervised(torch.rand(3, 2, 6), torch.rand(3, 2, 6) < 0.5)],
    ids=lambda penalty: type(penalty).__name__,
)
def test_attention_with_a_penalty(additive, penalty):
    shapes = (3, 2, 8), (3, 6, 8), (3, 6, 5), (8,)
    leaves = [torch.randn(shape, requires_grad=True) for shape in shapes[: 3 + additive]]
    attend = partial(ak.additive_attention if additive else ak.dot_attention, *leaves)
    with ak.use_backend("triton"):
        forward, backward = launches(lambda: attend(lengths=LENGTHS, penalty=penalty)[::2], leaves)
    assert forward == ["attention_forward"]
    assert backward == ["attention_backward", "sum_sentences"][: 1 + additive]
