"""Times our GPU kernels against cuDNN, so that `auto` never displaces it on a guess."""

import math
import os
import time
from collections.abc import Hashable, Iterable
from typing import Any

import torch

from absa_kernels.backends import internals
from absa_kernels.core import probe
from absa_kernels.core.definition import Definition
from absa_kernels.core.plan import Plan

STOCK = "torch"  # the back end under whose name `Definition.stock` runs

_ROUNDS = 3  # after one that warms up
_MARGIN = 1.05  # how many times as fast our kernels must be, so that noise does not decide

_seconds: dict[Hashable, dict[str, float]] = {}  # by kind of call, then by back end
_pins: dict[Hashable, bool | None] = {}


def winner(
    op: Definition[Any],
    x: Any,
    kind: Hashable,
    trusted: Iterable[str],
    training: bool,
    traced: bool,
) -> str:
    """The fastest of `op.stock` and the `trusted` back ends, on the first call of this kind.

    A traced backward asks again, and would read a workspace that was never filled if it got
    another answer than its forward did. So there the first answer outlasts any change of settings.

    Raises:
        Postponed: autotuning would have to run during graph capture.
    """
    must_last = training and traced
    key = op.name, x[0].device, kind, training, traced, must_last or internals.matmul_precision()
    pin = _pins.setdefault(key, _pinned_to_stock()) if must_last else _pinned_to_stock()
    if pin is not None:
        return STOCK if pin else next(iter(trusted), STOCK)
    if len(names := [STOCK, *trusted]) == 1:
        return STOCK

    seconds = _seconds.setdefault(key, {})
    if untimed := [name for name in names if name not in seconds]:
        if not probe.capturing(x[0].device):
            found = probe.isolated(lambda: {n: _time(op, n, x, training, traced) for n in untimed})
        elif must_last:
            found = dict.fromkeys(untimed, math.inf)
        else:
            raise probe.Postponed(
                "they cannot be timed during graph capture: make such a call first"
            )
        for name in untimed:
            seconds.setdefault(name, found[name])  # unless another thread got there first
    return min(names, key=lambda name: seconds[name] * (1 if name == STOCK else _MARGIN))


def _pinned_to_stock() -> bool | None:
    """None if autotuning decides."""
    pin = os.environ.get("ABSA_KERNELS_CUDNN", "")
    if pin not in ("", "0", "1"):
        raise ValueError(f"ABSA_KERNELS_CUDNN must be 0 or 1, not {pin!r}")
    return pin == "1" if pin else internals.deterministic() or None


def _time(op: Definition[Any], backend: str, x: Any, training: bool, traced: bool) -> float:
    """The best of a few rounds, host included. It is infinite for a back end that raises."""
    rounds = []
    try:
        plan = op.stock_plan if backend == STOCK else op.plan(backend, x)
        # Backward stays on this thread, since autograd's own may be the one that waits for it.
        with torch.no_grad(), torch.autograd.set_multithreading_enabled(False):
            for _ in range(1 + _ROUNDS):
                start = _now(x[0].device)
                _run(op, plan, x, training, traced)
                rounds.append(_now(x[0].device) - start)
    except Exception:  # such as a lack of memory, or a sequence that is too long for cuDNN
        return math.inf
    return min(rounds[1:])


def _run(op: Definition[Any], plan: Plan[Any], x: Any, training: bool, traced: bool) -> None:
    # An unfused backward includes a forward, which is the only one that an eager call pays for.
    outputs = op.run(plan, x, training) if plan.fused or traced or not training else ()
    if training:
        grads = [result.fill_(1) for result in op.allocate(x, False)[: op.results]]
        wanted = [name for name in x._fields[: op.differentiable] if getattr(x, name) is not None]
        op.run_backward(plan, x, outputs[op.saved], grads, wanted)


def _now(device: torch.device) -> float:
    """The time once the device has finished the work on all its streams."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
