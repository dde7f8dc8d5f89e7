"""Every registered op on its own samples. A new op gets these tests by registering."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from absa_kernels.core.op import OPS
from absa_kernels.core.parity import LIMITS, Refused, worst_error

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
        pytest.skip("it has no kernels for this op")
    if target.interpreted and variant.sentences:
        pytest.skip("it is a sample of a long batch, which the interpreter would only get shrunk")
    variant = small(variant) if target.interpreted else variant
    try:
        worst = worst_error(op, target.backend, variant, torch.device(target.device))
    except Refused as reason:
        pytest.skip(str(reason))
    assert worst.error <= LIMITS[variant.dtype], worst.name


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
