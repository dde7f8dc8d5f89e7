"""What every op shares: one autograd definition, reached by the cheapest route that is correct.

A traced call goes through `torch.library`, since an `autograd.Function` exports wrong gradients.
An eager call goes through a Function, which costs less, or straight to the kernel when no
gradient is wanted.
"""

import functools
import importlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import Any, ClassVar, Generic, get_type_hints

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.core import tracing
from absa_kernels.core.plan import Inputs, Plan, Tensors
from absa_kernels.core.precision import any_autocast, autocasting

_MOST_PLANS = 2048  # for each op, at about 2 KB


class Op(ABC, Generic[Inputs]):
    """A differentiable function of `Inputs`, with a definition in PyTorch and fused back ends.

    Its outputs are `results` tensors for the caller, followed by workspace for backward.
    """

    name: ClassVar[str]  # also the folder where each of `backends` has a module with a `Plan`
    backends: ClassVar[tuple[str, ...]]
    autocasts: ClassVar[bool] = True  # whether autocast treats it as a matrix product
    differentiable: ClassVar[int]  # the inputs that can have a gradient, which come first
    results: ClassVar[int]
    workspace: ClassVar[int]
    saved: ClassVar[slice]  # the outputs that backward reads

    @abstractmethod
    def check(self, x: Inputs) -> Inputs:
        """Checks shapes, dtypes and devices. Any conversion must alter the `signature`."""

    def settle(self, x: Inputs) -> Inputs:
        """Checks the values of any lengths and moves them to the data, which no trace can do."""
        return x

    @abstractmethod
    def reference(self, x: Inputs) -> Sequence[Tensor]:
        """The results, from stock PyTorch."""

    @abstractmethod
    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        """Uninitialised outputs. A plan's workspace may have fewer rows."""

    def signature(self, x: Inputs) -> Hashable:
        """All that `check`, the choice of back end and a plan may depend on."""
        return tuple([t if t is None else (t.shape, t.dtype, t.device) for t in x[: self.tensors]])

    def refusal(self, x: Inputs) -> str | None:
        """Why no fused back end can serve this call."""
        return None

    def __init__(self, inputs: type[Inputs]) -> None:
        self.inputs = inputs
        self.tensors = sum(h in (Tensor, Tensor | None) for h in get_type_hints(inputs).values())
        self._plans: dict[Hashable, tuple[str, Plan[Inputs]]] = {}
        self._stock = _Stock(self)
        self._apply = self._define_function()
        self._traced = tracing.register(self)

    def __call__(self, x: Inputs) -> Tensors:
        if tracing.is_observed(x[0]):
            x = self.check(x)
            outputs = self._traced(*x, backends.forced(), _wants_gradient(x[: self.differentiable]))
            return tracing.as_tuple(outputs)[: self.results]
        x, plan = self.prepare(x, backends.forced())
        if plan is not self._stock and _wants_gradient(leaves := x[: self.differentiable]):
            return self._apply(*leaves, x, plan)[: self.results]
        return self.run(plan, x, False)[: self.results]

    def prepare(
        self, x: Inputs, forced: str | None, binding: bool = False
    ) -> tuple[Inputs, Plan[Inputs]]:
        """The checked and settled inputs, and their plan. `binding` is as for `backends.select`."""
        setting = backends.setting(forced)
        try:
            known = self._plans.get((setting, self.signature(x)))
        except (AttributeError, TypeError):  # no tensor, which `check` will convert or refuse
            known = None
        if known is None:
            x = self.check(x)
            known = self._plans.get(key := (setting, self.signature(x)))
        x = self.settle(x)
        if known is None:
            backend = backends.select(self, x, forced, binding)
            known = backend, self.plan(backend, x)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            if backends.is_final(x[0].device):
                self._plans[key] = known
        backends.record(known[0])
        return x, known[1]

    def kernels(self, backend: str) -> ModuleType:
        return _import(type(self).__module__.rpartition(".")[0], backend)

    def plan(self, backend: str, x: Inputs) -> Plan[Inputs]:
        return self._stock if backend == "torch" else self.kernels(backend).Plan(x)

    def run(self, plan: Plan[Inputs], x: Inputs, keep: bool) -> Tensors:
        if any_autocast() and autocasting(x[0]):
            with torch.autocast(x[0].device.type, enabled=False):
                return self.run(plan, x, keep)
        return plan.forward(x if plan is self._stock else self._dense(x), keep)

    def run_backward(
        self, plan: Plan[Inputs], x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        if grads[0] is None and all(grad is None for grad in grads):
            return {name: torch.zeros_like(getattr(x, name)) for name in wanted}
        if any_autocast() and autocasting(x[0]):
            with torch.autocast(x[0].device.type, enabled=False):
                return self.run_backward(plan, x, saved, grads, wanted)
        return plan.backward(self._dense(x), _contiguous(saved), _contiguous(grads), wanted)

    def _dense(self, x: Inputs) -> Inputs:
        for tensor in x[: self.tensors]:
            if tensor is not None and not tensor.is_contiguous():
                return x._make([*_contiguous(x[: self.tensors]), *x[self.tensors :]])
        return x

    # The autograd definition.

    def save(self, ctx: Any, x: Sequence[Any], outputs: Tensors) -> None:
        ctx.set_materialize_grads(False)
        if len(outputs) > self.results:
            ctx.mark_non_differentiable(*outputs[self.results :])
        ctx.scalars = x[self.tensors :]
        ctx.save_for_backward(*x[: self.tensors], *outputs[self.saved])

    def differentiate(self, ctx: Any, grads: Tensors, run: Any, way: Any) -> Tensors:
        """The differentiable inputs' gradients, from `run(way, x, saved, grads, wanted)`."""
        names, tensors = self.inputs._fields[: self.differentiable], ctx.saved_tensors
        x = tuple.__new__(self.inputs, tensors[: self.tensors] + ctx.scalars)
        wanted = list(itertools.compress(names, ctx.needs_input_grad))
        if torch.is_grad_enabled() or backends.transforming():  # double backward, or vmap over it
            run, way, x = self.run_backward, self._stock, self.settle(x)
        found = run(way, x, tensors[self.tensors :], grads[: self.results], wanted)
        return list(map(found.get, names))

    def _define_function(self) -> Any:
        def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
            x, ctx.plan = arguments[-2:]
            outputs = tuple(self.run(ctx.plan, x, True))
            self.save(ctx, x, outputs)
            return outputs

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
            return *self.differentiate(ctx, grads, self.run_backward, ctx.plan), None, None

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(type(self).__name__, (torch.autograd.Function,), methods)
        # Function.apply only adds what torch.func needs, and its calls never come this way.
        return super(torch.autograd.Function, function).apply  # type: ignore[misc]


class _Stock(Plan[Inputs]):
    """The `torch` back end, for calls of any signature."""

    def __init__(self, op: Op[Inputs]) -> None:
        self.op = op

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        return self.op.reference(x)

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # Fresh aliases, so that an input computed from another is not counted twice.
            leaves = {name: _alias(getattr(x, name), create_graph) for name in wanted}
            results = self.op.reference(x._replace(**leaves))
        used = [i for i, grad in enumerate(grads) if grad is not None and results[i].requires_grad]
        found = torch.autograd.grad(
            [results[i] for i in used],
            list(leaves.values()),
            [grads[i] for i in used],
            create_graph=create_graph,
            materialize_grads=True,
        )
        return dict(zip(wanted, found, strict=True))


@functools.cache
def _import(folder: str, backend: str) -> ModuleType:
    return importlib.import_module(f"{folder}.{backend}")


def _wants_gradient(tensors: Tensors) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def _contiguous(tensors: Tensors) -> list[Any]:
    return [tensor if tensor is None else tensor.contiguous() for tensor in tensors]


def _alias(tensor: Tensor, attached: bool) -> Tensor:
    return tensor.view_as(tensor) if attached else tensor.detach().requires_grad_()
