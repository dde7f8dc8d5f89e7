"""Measures a back end against the definition of an op, which runs on the CPU in float64."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels.core.definition import Definition
from absa_kernels.core.samples import Variant

# Of relative RMS error. For the half precisions it is two units in the last place.
LIMITS = {torch.float32: 1e-5, torch.float16: 2 * 2**-10, torch.bfloat16: 2 * 2**-7}


class Worst(NamedTuple):
    name: str  # of a result or a gradient
    error: float  # relative RMS; infinite if there was a NaN


class Refused(Exception):
    """The back end does not serve calls of that variant."""


@torch.no_grad()
def worst_error(op: Definition[Any], backend: str, variant: Variant, device: torch.device) -> Worst:
    """Runs a sample forward, with and without workspace, and backward."""
    if device.type == "cpu" and backend != "cuda":  # long samples are for a GPU and its emulator
        variant = variant._replace(sentences=0)
    generator = torch.Generator().manual_seed(0)
    x = op.samples.draw(variant, generator)
    exact = op.check_values(_map(x, lambda t: t.double() if t.is_floating_point() else t))
    x = _map(op.check_values(x), lambda t: t.to(device))
    if backend != "torch" and (
        reason := op.unsupported_reason(x) or op.kernels(backend).unsupported_reason(x)
    ):
        raise Refused(reason)

    # Rounded as the inputs are, so that both sides differentiate the same function.
    cotangents = [
        torch.randn(y.shape, generator=generator, dtype=torch.float32, device="cpu").to(
            variant.dtype
        )
        for y in op.reference(exact)
    ]
    expected, found = (
        _evaluate(op, "torch", exact, cotangents),
        _evaluate(op, backend, x, cotangents),
    )

    # A result of very few elements can cancel by chance, so its norm is not taken below this.
    least = 1e-2 * max(float(y.norm()) for y in expected.values())
    errors = []
    for name, y in expected.items():
        difference = (found[name].to(y) - y).norm().nan_to_num(torch.inf, torch.inf)
        errors.append(Worst(name, float(difference) / max(float(y.norm()), least)))
    return max(errors, key=lambda worst: worst.error)


def _evaluate(
    op: Definition[Any], backend: str, x: Any, cotangents: Sequence[Tensor]
) -> dict[str, Tensor]:
    """Fused back ends are called directly: autograd's thread for the GPU may be the one waiting."""
    plan = op.plan(backend, x)
    outputs, inference = op.run(plan, x, True), op.run(plan, x, False)
    used = [i for i in range(op.results) if outputs[i] is not None and outputs[i].numel()]
    grads = [cotangents[i].to(outputs[i]) if i in used else None for i in range(op.results)]
    wanted = [name for name in x._fields[: op.differentiable] if getattr(x, name) is not None]
    gradients = op.run_backward(plan, x, outputs[op.saved], grads, wanted)
    found = {f"the gradient of {name}": gradient for name, gradient in gradients.items()}
    for i in used:
        found |= {f"result {i}": outputs[i], f"result {i} without gradients": inference[i]}
    return found


def _map(x: Any, function: Callable[[Tensor], Tensor]) -> Any:
    return x._make(function(item) if isinstance(item, Tensor) else item for item in x)
