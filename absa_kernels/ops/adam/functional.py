"""`adam_step`: it checks its arguments, and gives each tensor to a back end that can update it.

A row that a sparse gradient lacks is not left to catch up later. Adam's ε leaves the missed steps
without a closed form, so each would still need its root and its division.
"""

import functools
import importlib
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import calls
from absa_kernels.core import memory, probe, replay, tracing
from absa_kernels.core.selection import warn_once
from absa_kernels.layout.checks import ArgumentTypeError, ArgumentValueError, as_number, expect
from absa_kernels.ops.adam import reference
from absa_kernels.ops.adam.reference import Rates, Tensors

_AUTOMATIC = {"cpu": "native", "cuda": "triton"}  # by type of device
_FUSED = replay.Replays()


def adam_step(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    exp_avgs: Sequence[Tensor],
    exp_avg_sqs: Sequence[Tensor],
    step: Tensor,
    *,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    averages: Sequence[Tensor] | None = None,
    decay: float = 0.99,
) -> None:
    """One step of `torch.optim.Adam`, and of a running average of the weights, all in place.

    Contiguous float32 tensors are read and written once. Others go to stock PyTorch. Nothing waits
    for a GPU, so the call can be captured in a CUDA graph once it has run outside one.

    Args:
        parameters: the weights, all on one device.
        gradients: one for each parameter. A sparse one counts as its dense form, so rows that it
            lacks still move with their momentum. None leaves the parameter as it is.
        exp_avgs: each parameter's running mean of gradients, which starts at zero.
        exp_avg_sqs: the same for squared gradients.
        step: a float32 scalar on that device: the number of this step, counted from 1. On a
            GPU or in a trace it cannot be read, and there anything less counts as 1.
        lr: the learning rate.
        betas: the decay of `exp_avgs` and of `exp_avg_sqs`.
        eps: added to the root of the second moment.
        averages: each moves `max(1 - decay, 9 / (8 + step))` of the way to its new weights. The
            second term lets it forget the starting weights quickly.
        decay: of the averages.

    Raises:
        ValueError: a length, a shape, a device, a rate or the step is wrong.
        TypeError: an argument has a wrong type or dtype.

    Example:
        >>> weights, first, second = torch.ones(2), torch.zeros(2), torch.zeros(2)
        >>> gradient = torch.tensor([3.0, -1.0])
        >>> adam_step([weights], [gradient], [first], [second], torch.tensor(1.0), lr=0.5)
        >>> weights
        tensor([0.5000, 1.5000])
    """
    if len(betas) != 2:
        raise ArgumentValueError(f"betas must be a pair of numbers, not {betas!r}")
    rates = Rates._make(map(as_number, Rates._fields, (lr, *betas, eps, decay), [0] * 5))
    if max(rates.beta1, rates.beta2, rates.decay) >= 1:
        raise ArgumentValueError(f"betas and decay must be in [0, 1), not {betas} and {decay}")
    kept: Any = averages or [None] * len(parameters)
    columns: Any = parameters, gradients, exp_avgs, exp_avg_sqs, kept
    if len(counts := {len(column) for column in columns}) > 1:
        raise ArgumentValueError(f"the lists must be equally long, and are {sorted(counts)} long")
    if not parameters:
        return
    expect("step", step, (), parameters[0], torch.float32)
    if step.is_cpu and not tracing.is_observed():
        as_number("step", step.item(), 1)

    name = _backend(device := step.device)
    kernels, fused, stock, idle = _kernels(name), list[Any](), list[Any](), list[Any]()
    for x in map(Tensors, *columns):
        if name != "torch" and _is_fused(kernels, x, device, averages):
            fused.append(x)
        else:
            _check(x, step, averages)
            (idle if x.gradient is None else stock).append(x)

    if fused:
        kernels.update(fused, step, rates)
        torch.autograd.graph.increment_version([x.parameter for x in fused])
        backends.record(name)
    if stock:
        reference.update(stock, step, rates)
    for x in idle if averages else ():
        reference.follow(x.average, x.parameter, step, rates)


def _is_fused(kernels: Any, x: Tensors, device: torch.device, averages: object) -> bool:
    """On the CPU the answer is remembered, since finding it takes longer than a small update."""
    dense = not getattr(x.gradient, "is_sparse", True)  # DLPack is slow to refuse a sparse one
    compiled = dense and device.type == "cpu" and calls.functions()
    if (kind := compiled and compiled.describe((), x, not averages)) and _FUSED.get(kind):
        return True
    fused = _is_plain(x, device, averages) and kernels.serves(x.gradient)
    if kind:
        _FUSED.count(kind, bool, fused)
    return fused


def _is_plain(x: Tensors, device: torch.device, averages: object) -> bool:
    """Whether all are right and a kernel can read them. The gradient's layout is left to it."""
    state: Any = (x[0], *x[2:]) if averages else (x[0], *x[2:4])
    for tensor in x.gradient, *state:
        if type(tensor) not in memory.PLAIN or tensor.dtype is not torch.float32:
            return False
        if tensor.shape != x.parameter.shape or tensor.device != device:
            return False
    if not memory.all_plain(state if x.gradient.is_sparse else x):
        return False
    return all(map(Tensor.is_contiguous, state))


def _check(x: Tensors, step: Tensor, averages: object) -> None:
    if isinstance(x.parameter, Tensor) and not x.parameter.is_floating_point():
        raise ArgumentTypeError(f"a parameter must be floating point, not {x.parameter.dtype}")
    for name, tensor in itertools.islice(x._asdict().items(), 5 if averages else 4):
        if tensor is None and name != "gradient":
            raise ArgumentValueError(f"a parameter's {name} is None")
        expect(name, tensor, getattr(x.parameter, "shape", ()), step, getattr(x[0], "dtype", None))


def _backend(device: torch.device) -> str:
    name = backends.forced() or backends.default() or "auto"
    backends.check_name("back end", name)
    if tracing.is_observed() or name == "torch":
        return "torch"
    if name == "auto":
        name = _AUTOMATIC.get(device.type, "torch")
        usable = not backends.unavailable(name, device)
        return name if usable and (device.type == "cpu" or _is_trusted(name, device)) else "torch"
    name = backends.FUSED[name].substitute or name
    return (
        name if name in _AUTOMATIC.values() and not backends.unavailable(name, device) else "torch"
    )


@functools.cache
def _kernels(name: str) -> Any:
    return reference if name == "torch" else importlib.import_module(f"{__package__}.{name}")


def _is_trusted(name: str, device: torch.device) -> bool:
    """As `auto` does for every op, it tries the kernel before it gives it real work."""
    try:
        reason = probe.verdict(objection, device, name)
    except probe.Postponed:
        return False
    if reason:
        warn_once(f"absa_kernels is not using {name!r} for adam_step on {device}: {reason}")
    return not reason


def objection(device: torch.device, name: str) -> str | None:
    """None if a back end updates a small sample as the CPU's stock kernel does."""
    random, results = torch.Generator().manual_seed(0), []
    sample = [torch.rand(5, size, generator=random, device="cpu") for size in (1500, 7)]
    for kernels, place in (_kernels(name), device), (reference, torch.device("cpu")):
        entries = [Tensors(*(row.to(place, copy=True) for row in rows)) for rows in sample]
        kernels.update(entries, torch.tensor(3.0, device=place), Rates(0.1, 0.9, 0.99, 1e-8, 0.9))
        results.append(torch.cat([tensor for x in entries for tensor in x if tensor is not None]))
    right = torch.allclose(results[0].cpu(), results[1], rtol=1e-4, atol=1e-6)
    return None if right else "it failed its parity probe"
