"""Every registered op on its own samples. A new op gets these tests by registering."""

import sys
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import absa_kernels as ak
from absa_kernels.core.op import OPS
from absa_kernels.core.parity import LIMITS, Refused, worst_error
from tests.targets import TARGETS

every_sample = pytest.mark.parametrize(
    ("op", "variant"),
    [pytest.param(op, v, id=name) for op in OPS.values() for name, v in op.samples.named.items()],
)


def small(variant):
    return variant._replace(widths=tuple(min(width, 5) for width in variant.widths), sentences=0)


def draw(op, variant):
    return op.samples.draw(variant, torch.Generator().manual_seed(0))


@every_sample
def test_a_sample_has_the_variant_that_was_asked_for(op, variant):
    x = draw(op, variant)
    found = op.samples.variant(op.check(x))._replace(sentences=variant.sentences)
    assert found._replace(given=variant.given) == variant
    assert set(variant.given.split()) <= set(found.given.split())
    torch.testing.assert_close(draw(op, found)[: op.tensors], x[: op.tensors])


@every_sample
def test_parity(target, op, variant):
    if target.backend != "torch" and not op.kernels(target.backend):
        pytest.skip("it has no kernels for this op, as DECLARED says")
    if target.interpreted and variant.sentences:
        pytest.skip("it is a sample of a long batch, which the interpreter would only get shrunk")
    variant = small(variant) if target.interpreted else variant
    run = partial(worst_error, op, target.backend, variant, torch.device(target.device))
    if target.serves(op, variant.given.split()):
        worst = run()
        assert worst.error <= LIMITS[variant.dtype], worst.name
    else:
        with pytest.raises(Refused, match="no kernels for"):
            run()


EVERY_OP = {
    name: set() for name in ("attention", "penalty", "dense", "gate", "lstm", "gru", "sdpa")
}
DECLARED = {  # the ops of each back end, with the inputs that it lacks
    "native": EVERY_OP | {"scan": set()},
    "triton": EVERY_OP | {"lstm": {"weight_hr"}, "gru": {"weight_hr"}},
    "cuda": {"lstm": {"weight_hr"}, "gru": {"weight_hr"}},
}


@pytest.mark.parametrize("backend", DECLARED)
def test_no_back_end_declares_less_than_the_manual_promises(backend):
    if backend == "triton" and sys.platform != "linux":
        pytest.skip("Triton is only made for Linux")
    for name, lacks in DECLARED[backend].items():
        assert set(OPS[name].kernels(backend).lacks) <= lacks


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is only made for Linux")
def test_no_back_end_drops_out_of_the_tests_by_failing_to_load():
    tested = {target.backend for target in TARGETS}
    assert {"native", "triton"} <= tested, ak.info()["backends"]


class LastCall(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "absa_kernels":
            self.function, self.arguments = function, arguments
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_opcheck(op, monkeypatch):
    """It also compares the workspace, whose rows of padding are neither written nor read."""
    empty = torch.Tensor.new_empty

    def zeroed(*size, **options):
        tensor = empty(*size, **options)
        return tensor.zero_() if type(tensor) is torch.Tensor and tensor.is_cpu else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", zeroed)
    x = draw(op, small(next(iter(op.samples.named.values()))))
    leaves = [t if t is None else t.clone().requires_grad_() for t in x[: op.differentiable]]
    with LastCall() as call:
        op(x._make([*leaves, *x[op.differentiable :]]))
    assert call.function is getattr(torch.ops.absa_kernels, op.name).default
    assert set(torch.library.opcheck(call.function, call.arguments).values()) == {"SUCCESS"}
