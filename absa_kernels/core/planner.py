"""Remembers the plan of each kind of call, so that only the first is checked and chosen for."""

from collections.abc import Hashable
from typing import Any, Generic, NamedTuple

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.core import memory, selection
from absa_kernels.core.definition import Definition
from absa_kernels.core.plan import Inputs, Plan

_MOST_PLANS = 2048  # for each op, at about 2 KB


class Prepared(NamedTuple):
    backend: str
    plan: Plan[Any]
    described: list[memory.Description]  # the tensors that the plan was made for


class Planner(Generic[Inputs]):
    def __init__(self, op: Definition[Inputs]) -> None:
        self.op = op
        self.known: dict[Hashable, Prepared] = {}

    def prepare(
        self, x: Inputs, forced: str | None, training: bool, traced: bool, opaque: bool
    ) -> tuple[Inputs, Prepared]:
        """The checked inputs and their plan. The other arguments are those of `selection.Call`."""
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
            choice = selection.select(op, x, selection.Call(forced, training, traced, opaque))
            prepared = Prepared(choice.backend, choice.plan, memory.describe(x[: op.tensors]))
            if len(self.known) >= _MOST_PLANS:
                self.known.clear()
            if choice.final:
                self.known[key] = prepared
        backends.record(prepared.backend)
        return x, prepared
