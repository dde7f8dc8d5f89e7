"""Chooses the back end of each kind of call, and remembers its plan."""

import functools
import warnings
from collections.abc import Hashable, Iterator
from typing import Any, Generic, NamedTuple

import torch

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.backends.status import BackendError
from absa_kernels.core import autotune, memory, probe, replay
from absa_kernels.core.definition import Definition
from absa_kernels.core.plan import Inputs, Plan
from absa_kernels.layout.spans import with_sent

_MOST_PLANS = 2048  # for each op, at about 2 KB


class Call(NamedTuple):
    """What the choice depends on, apart from the op and its inputs."""

    forced: str | None = None  # by `use_backend`
    training: bool = False  # whether a backward may follow
    traced: bool = False  # whether it comes through `torch.library`, whose backward chooses again
    opaque: bool = False  # whether some tensor has no memory that a kernel could read


class Choice(NamedTuple):
    backend: str
    plan: Plan[Any]
    final: bool = True  # whether it also holds for later calls of the same signature


class Prepared(NamedTuple):
    backend: str
    plan: Plan[Any]
    described: list[memory.Description]  # the tensors that the plan was made for
    lengths: tuple[int, ...]  # the indices of those that are lengths on the CPU
    sent: tuple[int, ...]  # those of lengths that come on the CPU, for kernels that run elsewhere
    # The rest is for one `replay.kind` of call, once that has come often.
    forward: replay.Recording | None = None
    backwards: replay.Backwards | None = None  # None unless a backward may follow
    reads_values: bool = True  # whether `Op.check_values` does


class Planner(Generic[Inputs]):
    """Only the first call of each kind is checked in full and chosen for."""

    def __init__(self, op: Definition[Inputs]) -> None:
        self.op = op
        self.known: dict[Hashable, Prepared] = {}

    def prepare(
        self, x: Inputs, forced: str | None, training: bool, traced: bool, opaque: bool
    ) -> tuple[Inputs, Prepared]:
        """The checked inputs and their plan. The other arguments are those of `Call`."""
        op, name = self.op, forced or backends.default()
        modes = internals.transforming(), internals.matmul_precision(), internals.deterministic()
        setting = name, training, traced, opaque, modes
        try:
            prepared = self.known.get((setting, op.signature(x)))
        except (AttributeError, TypeError):  # no tensor, which `check` will convert or refuse
            prepared = None
        if prepared is None:
            x = op.check(x)
            prepared = self.known.get(key := (setting, op.signature(x)))
        x = op.check_values(x)
        if prepared is None:
            choice = select(op, x, Call(forced, training, traced, opaque))
            sent = op.lengths_to_send(choice.plan, x)
            x = with_sent(x, sent)
            lengths = tuple(i for i in op.lengths if x[i] is not None and x[i].is_cpu)
            prepared = Prepared(*choice[:2], memory.describe(x[: op.tensors]), lengths, sent)
            if len(self.known) >= _MOST_PLANS:
                self.known.clear()
            if choice.final:
                self.known[key] = prepared
        elif prepared.sent:  # autograd then saves them where backward reads them
            x = with_sent(x, prepared.sent)
        backends.record(prepared.backend)
        return x, prepared


def select(op: Definition[Any], x: Any, call: Call) -> Choice:
    name = call.forced
    if name is None:
        name = backends.default() or "auto"
        backends.check_name("ABSA_KERNELS_BACKEND", name)
    if name == "auto":
        return _select_automatically(op, x, call)
    if name == "torch" and x[0].device.type in probe.DEVICES and not _needs_reference(call):
        return Choice(name, op.stock_plan)  # on a GPU, a loop over steps is too slow to be of use
    if name != "torch":
        if not op.has(name) or not (backends.unavailable(name, x[0].device) or op.kernels(name)):
            name = backends.FUSED[name].substitute or name
        reason = backends.runtime(name).status().reason or _needs_reference(call)
        if reason := reason or _unsupported_reason(op, x) or _unsupported_by(name, op, x):
            raise RuntimeError(f"the {name!r} back end cannot run this {op.name} call: {reason}")
    return Choice(name, op.plan(name, x))


def _select_automatically(op: Definition[Any], x: Any, call: Call) -> Choice:
    if _needs_reference(call):
        return Choice("torch", op.reference_plan)
    device, delays = x[0].device, list[probe.Postponed]()
    trusted = _trusted(op, x, call, delays)
    if device.type not in probe.DEVICES or (kind := op.autotune_key(x)) is None:
        name, final = next(trusted, "torch"), True
    else:
        try:
            name, final = autotune.winner(op, x, kind, trusted, call.training, call.traced)
        except probe.Postponed as delay:
            warn_once(f"absa_kernels is not using its kernels for {op.name} on {device}: {delay}")
            return Choice("torch", op.stock_plan, final=False)
    plan = op.stock_plan if name == "torch" else op.plan(name, x)
    return Choice(name, plan, final and not delays)


def _trusted(
    op: Definition[Any], x: Any, call: Call, delays: list[probe.Postponed]
) -> Iterator[str]:
    """The candidates that pass their probe. Probes that have to wait are added to `delays`."""
    device = x[0].device
    for name in () if _unsupported_reason(op, x) else _candidates(op, x, call.training):
        try:
            probed = device.type in probe.DEVICES
            reason = probed and probe.objection(op, name, x, call.traced and call.training)
        except probe.Postponed as delay:
            reason = str(delay)
            delays.append(delay)
        if reason:
            warn_once(f"absa_kernels is not using {name!r} for {op.name} on {device}: {reason}")
        else:
            yield name


def _candidates(op: Definition[Any], x: Any, training: bool) -> Iterator[str]:
    """The fused back ends that can serve the call and should beat stock PyTorch, fastest first."""
    slower = []
    for name in filter(op.has, backends.preferred(x[0].device.type)):
        if reason := backends.runtime(name).status().reason:
            warn_once(f"absa_kernels is using a slower back end than {name!r}: {reason}")
            continue
        try:
            if _unsupported_by(name, op, x):
                continue
        except BackendError as error:
            warn_once(f"absa_kernels cannot use its {name!r} back end: {error}")
            continue
        faster = op.kernels(name).faster(x, training)
        if faster is None:
            yield name
        elif faster != "torch":
            slower.append(name)
    yield from slower


def _needs_reference(call: Call) -> str | None:
    """Why only elementary PyTorch can serve the call."""
    if internals.transforming():
        return "torch.func transforms and forward-mode differentiation run only on 'torch'"
    return "tensors without memory of their own run only on 'torch'" if call.opaque else None


def _unsupported_reason(op: Definition[Any], x: Any) -> str | None:
    """Why no fused back end can serve the call."""
    return (
        "float64 runs only on 'torch'" if x[0].dtype == torch.float64 else op.unsupported_reason(x)
    )


def _unsupported_by(name: str, op: Definition[Any], x: Any) -> str | None:
    if reason := backends.runtime(name).unsupported_reason(x[0].device):
        return reason
    kernels = op.kernels(name)
    return kernels.unsupported_reason(x) if kernels else "it has no kernels for this op"


@functools.cache
def warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)
