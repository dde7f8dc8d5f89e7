"""An op that can be called: each call takes the cheapest route that is correct.

A traced call goes through `torch.library`, since an `autograd.Function` exports wrong gradients.
An eager call goes through a Function, which costs less, or straight to the kernel when no
gradient is wanted. On the CPU, one that is like many before it is replayed.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from absa_kernels import backends
from absa_kernels.core import autograd, memory, replay, shortcut, tracing
from absa_kernels.core.definition import Definition
from absa_kernels.core.plan import Inputs, Tensors
from absa_kernels.core.selection import Planner, Prepared
from absa_kernels.layout.checks import as_lengths

OPS: dict[str, "Op[Any]"] = {}  # by name


class Op(Definition[Inputs]):
    """Making an instance registers it: with `torch.library`, and in `OPS`."""

    def __init__(self, inputs: type[Inputs]) -> None:
        super().__init__(inputs)
        self.planner = Planner(self)
        self.replays = replay.Replays()
        self.shortcuts = replay.Replays()  # of its public functions
        self.eager = autograd.function(self)
        self._traced = tracing.register(self, self.planner)
        OPS[self.name] = self

    def __call__(self, x: Inputs, eager: Callable[..., Tensors] | None = None) -> Tensors:
        """`eager` stands in for the op's own `autograd.Function`."""
        eager = eager or self.eager
        if (kind := replay.kind(x)) and (prepared := self.replays.get(kind)):
            return self.repeat(prepared, eager, *x)[: self.results]

        tensors, forced, opaque = x[: self.tensors], backends.forced(), False
        observed = tracing.is_observed()
        if not (kind or observed) and shortcut.is_recording():
            return shortcut.call_op(self, eager, x)
        if observed or not (kind or memory.all_plain(tensors)):
            if any(map(memory.is_wrapper, tensors)):
                if mesh := memory.device_mesh(tensors):
                    return memory.call_replicated(self, x, mesh)
                # A wrapper need not know this op, so it gets to see it only if kernels are forced.
                traced = (forced or backends.default()) in backends.FUSED
            else:
                on_meta = getattr(x[0], "is_meta", False)
                traced = observed or on_meta or any(map(memory.is_subclass, tensors))
            if traced:
                x = self.check(x)
                return self._traced(x, forced, autograd.wants_gradient(x[: self.differentiable]))
            x = self._materialised(x)
            opaque = any(map(memory.is_opaque, x))

        training = autograd.wants_gradient(x[: self.differentiable])
        checked, prepared = self.planner.prepare(x, forced, training, False, opaque)
        if kind and prepared.backend == "native":
            self.replays.count(kind, self._record, x, checked, prepared, training)
        if training and prepared.plan.fused:
            return eager(*checked[: self.differentiable], checked, prepared)[: self.results]
        return self.run(prepared.plan, checked, False)[: self.results]

    def repeat(self, prepared: Any, eager: Callable[..., Tensors], *inputs: Any) -> Tensors:
        """All the outputs of a call, of the kind for which `replays` has `prepared`."""
        x = tuple.__new__(self.inputs, inputs)
        if prepared.reads_values:
            self.check_values(x)
        backends.record("native")
        if prepared.backwards is None:
            return prepared.forward(x)
        return eager(*x[: self.differentiable], x, prepared)

    def _record(
        self, x: Inputs, checked: Inputs, prepared: Prepared, training: bool
    ) -> Prepared | None:
        """What serves later calls of x's kind, unless the checks have to convert their inputs.

        It holds for any lengths, since it is made from x, whose bound on them was not tightened.
        """
        changed = set(itertools.compress(x._fields, map(operator.is_not, x, checked)))
        if changed - {"max_length"} or self.signature(x) != self.signature(checked):
            return None
        if not (forward := replay.record(lambda x: self.run(prepared.plan, x, training), x)):
            return None
        return prepared._replace(
            forward=forward,
            backwards=replay.Backwards() if training else None,
            reads_values=not replay.record(self.check_values, x),
        )

    def _materialised(self, x: Inputs) -> Inputs:
        items = list(map(memory.materialised, x._fields, x))
        for index in self.lengths:
            if memory.is_wrapper(items[index]):  # which has no `tolist`
                items[index] = as_lengths(x._fields[index], [n.item() for n in items[index]])
        return x._make(items)
