"""What an op declares about itself, and how one of its plans is run."""

import functools
import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Generic, get_type_hints

import torch
from torch import Tensor

from absa_kernels.backends.internals import any_autocast
from absa_kernels.core.plan import Gradients, Inputs, Names, Plan, Tensors
from absa_kernels.core.precision import autocasting
from absa_kernels.core.samples import Samples


class Definition(ABC, Generic[Inputs]):
    """A differentiable function of `Inputs`, with a definition in PyTorch and fused back ends.

    Its outputs are `results` tensors for the caller, followed by `workspace` tensors for backward.

    The rest of the op is found in the folder of the subclass, when it is first needed: `Samples`
    in samples.py, and a `Plan` in the module that is named after each back end. If the folder holds
    several ops, each one's `prefix` tells their classes apart, as in `GRUPlan` and `GRUSamples`.
    """

    name: ClassVar[str]  # in `torch.ops.absa_kernels`
    prefix: ClassVar[str] = ""
    autocasts: ClassVar[bool] = True  # whether autocast treats it as a matrix product
    differentiable: ClassVar[int]  # the inputs that can have a gradient, which come first
    results: ClassVar[int]
    workspace: ClassVar[int] = 0
    saved: ClassVar[slice] = slice(0)  # the outputs that backward reads
    strided: ClassVar[int] = 0  # the first inputs, which its plans take with any strides
    strided_outputs: ClassVar[bool] = False  # whether backward so takes outputs and their gradients
    # Optional inputs without a gradient that a release lacked, oldest first. `torch.ops` takes them
    # last, so that programs which were exported without them still run.
    added: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def check(self, x: Inputs) -> Inputs:
        """Checks shapes, dtypes and devices. Any conversion must alter the `signature`."""

    def check_values(self, x: Inputs) -> Inputs:
        """Checks the values of any lengths and moves them to the data, which no trace can do."""
        return x

    @abstractmethod
    def reference(self, x: Inputs) -> Sequence[Tensor]:
        """The results, from elementary PyTorch that works in any dtype and under any transform."""

    def stock(self, x: Inputs) -> Sequence[Tensor]:
        """The results, from the fastest that stock PyTorch has. `auto` falls back on this."""
        return self.reference(x)

    def autotune_key(self, x: Inputs) -> Hashable:
        """If `stock` is cuDNN on a GPU, a key that is equal for calls of about the same cost.

        `auto` then times it against the kernels, once for each key. It may depend only on
        `signature`. With None, the kernels are taken to be faster.
        """
        return None

    @abstractmethod
    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        """Uninitialised outputs. A plan's workspace may have fewer rows."""

    def signature(self, x: Inputs) -> Hashable:
        """All that `check`, the choice of back end and a plan may depend on."""
        return self.describe(x)

    def unsupported_reason(self, x: Inputs) -> str | None:
        """Why no fused back end can serve this call."""
        return None

    def needs_host(self, x: Inputs) -> bool:
        """Whether lengths travel between the CPU and a GPU, which a CUDA graph cannot replay."""
        return not x[0].is_cpu and any(x[i] is not None and x[i].is_cpu for i in self.lengths)

    def __init__(self, inputs: type[Inputs]) -> None:
        self.inputs, self.hints = inputs, get_type_hints(inputs)
        self.tensors = sum(hint in (Tensor, Tensor | None) for hint in self.hints.values())
        self.lengths = [i for i, name in enumerate(self.hints) if name.endswith("lengths")]
        self.folder = type(self).__module__.rpartition(".")[0]
        self.reference_plan: Plan[Inputs] = Unfused(self.reference)
        self.stock_plan: Plan[Inputs] = Unfused(self.stock)

    def describe(self, x: Sequence[Any]) -> tuple[Any, ...]:
        """The shape, dtype and device of each tensor among the inputs."""
        return tuple([t if t is None else (t.shape, t.dtype, t.device) for t in x[: self.tensors]])

    @functools.cached_property
    def samples(self) -> Samples[Inputs]:
        return getattr(importlib.import_module(f"{self.folder}.samples"), f"{self.prefix}Samples")()

    def has(self, backend: str) -> bool:
        """Whether the folder has a module for that fused back end. This imports nothing."""
        return _exists(f"{self.folder}.{backend}")

    def kernels(self, backend: str) -> Any:
        """The class of its plans on a fused back end, or None. This may import Triton."""
        module = self.has(backend) and importlib.import_module(f"{self.folder}.{backend}")
        return getattr(module, f"{self.prefix}Plan", None)

    def plan(self, backend: str, x: Inputs) -> Plan[Inputs]:
        return self.reference_plan if backend == "torch" else self.kernels(backend)(x)

    def lengths_to_send(self, plan: Plan[Inputs], x: Inputs) -> tuple[int, ...]:
        """The indices of lengths that are still on the CPU, while the plan reads them on a GPU."""
        elsewhere = plan.fused and not x[0].is_cpu
        return tuple(i for i in self.lengths if elsewhere and x[i] is not None and x[i].is_cpu)

    def run(self, plan: Plan[Inputs], x: Inputs, keep: bool) -> Tensors:
        if any_autocast() and autocasting(x[0]):
            with torch.autocast(x[0].device.type, enabled=False):
                return self.run(plan, x, keep)
        return plan.forward(self._contiguous(x) if plan.fused else x, keep)

    def run_backward(
        self, plan: Plan[Inputs], x: Inputs, saved: Tensors, grads: Tensors, wanted: Names
    ) -> Gradients:
        if grads[0] is None and all(grad is None for grad in grads):
            return {name: torch.zeros_like(getattr(x, name)) for name in wanted}
        if any_autocast() and autocasting(x[0]):
            with torch.autocast(x[0].device.type, enabled=False):
                return self.run_backward(plan, x, saved, grads, wanted)
        if not plan.fused:
            return plan.backward(x, saved, grads, wanted)
        if not self.strided_outputs:
            saved, grads = saved and _contiguous(saved), _contiguous(grads)
        return plan.backward(self._contiguous(x), saved, grads, wanted)

    def _contiguous(self, x: Inputs) -> Inputs:
        for tensor in (tensors := x[self.strided : self.tensors]):
            if tensor is not None and not tensor.is_contiguous():
                return x._make([*x[: self.strided], *_contiguous(tensors), *x[self.tensors :]])
        return x


class Unfused(Plan[Inputs]):
    """The `torch` back end, for calls of any signature. Its backward runs forward again."""

    fused = False

    def __init__(self, function: Callable[[Inputs], Sequence[Tensor]]) -> None:
        self.function = function

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        return self.function(x)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        given = {name: getattr(x, name) for name in wanted}
        return gradients(lambda leaves: self.function(x._replace(**leaves)), given, grads)


def gradients(
    function: Callable[[dict[Any, Tensor]], Tensors], wanted: dict[Any, Tensor], grads: Tensors
) -> dict[Any, Tensor]:
    """Those of the `wanted` tensors, by running `function` on them again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Fresh aliases, so that an input computed from another is not counted twice.
        leaves = {key: _alias(tensor, create_graph) for key, tensor in wanted.items()}
        results = function(leaves)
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
def _exists(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _contiguous(tensors: Tensors) -> list[Any]:
    return [tensor if tensor is None else tensor.contiguous() for tensor in tensors]


def _alias(tensor: Tensor, attached: bool) -> Tensor:
    return tensor.view_as(tensor) if attached else tensor.detach().requires_grad_()
