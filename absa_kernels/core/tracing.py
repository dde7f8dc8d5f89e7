"""An op as `torch.library` knows it, for `torch.compile`, export, dispatch modes and subclasses."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.core import autograd, memory
from absa_kernels.core.definition import Definition
from absa_kernels.core.plan import Gradients, Names, Tensors
from absa_kernels.core.precision import autocast
from absa_kernels.core.selection import Planner

_LIBRARY = torch.library.Library("absa_kernels", "DEF")
# `register_fake` looks its caller up here, and would otherwise search every loaded module.
vars(inspect).get("modulesbyfile", {})[__file__] = __name__
_SCHEMA_TYPES = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    int: "int",
    int | None: "SymInt?",
    float: "float",
    bool: "bool",
    str: "str",
}


def is_observed() -> bool:
    """Whether a tracer or a dispatch mode is watching, which has to see a call as one op."""
    return torch.compiler.is_compiling() or backends.watchers() > 0 or internals.jit_tracing()


def register(op: Definition[Any], planner: Planner[Any]) -> Callable[..., Tensors]:
    """Defines `op` and its backward, and returns a function of `(x, forced back end, keep)`.

    Both take the inputs, then arguments of their own, then the inputs in `op.added`.
    """
    fields = op.inputs._fields
    first = [name for name in fields if name not in op.added]

    def join(x: Any, *own: Any) -> tuple[Any, ...]:
        return *[getattr(x, name) for name in first], *own, *[getattr(x, n) for n in op.added]

    def split(arguments: Sequence[Any], own: int) -> tuple[Any, ...]:
        """The inputs, then the `own` other arguments. The dispatcher leaves defaults off."""
        end = len(first) + own
        inputs = dict(zip(first, arguments, strict=False))
        inputs.update(zip(op.added, arguments[end:], strict=False))
        return op.inputs(**inputs), *arguments[len(first) : end]

    def schema(own: str, returns: str) -> str:
        head = [f"{_SCHEMA_TYPES[op.hints[name]]} {name}" for name in first]
        defaults = op.inputs._field_defaults
        tail = [f"{_SCHEMA_TYPES[op.hints[name]]} {name}={defaults[name]}" for name in op.added]
        return f"({', '.join([*head, 'str? backend', own, *tail])}) -> {returns}"

    def prepare(x: Any, forced: str | None, keep: bool) -> tuple[Any, Any]:
        if not memory.all_plain(x[: op.tensors]):
            x = x._make(map(memory.materialised, fields, x))
        x, prepared = planner.prepare(x, forced, keep, True, False)
        return x, prepared.plan

    def allocate(*arguments: Any) -> Any:
        x, _, keep = split(arguments, 2)
        return _as_returns(_complete(op.allocate(x, keep), op, x[0]))

    def forward(*arguments: Any) -> Any:
        x, forced, keep = split(arguments, 2)
        x, plan = prepare(x, forced, keep)
        outputs, promised = (
            _complete(each, op, x[0]) for each in (op.run(plan, x, keep), op.allocate(x, keep))
        )
        return _as_returns(list(map(_conform, outputs, promised)))

    def allocate_gradients(*arguments: Any) -> list[Tensor]:
        x, *_, needs = split(arguments, 4)
        return [tensor.new_empty(tensor.shape) for tensor in itertools.compress(x, needs)]

    def backward(*arguments: Any) -> list[Tensor]:
        x, forced, saved, grads, needs = split(arguments, 4)
        x, plan = prepare(x, forced, True)
        grads = [memory.materialised("a gradient", grad) for grad in grads]
        wanted = list(itertools.compress(fields, needs))
        # The dispatcher turns autograd off inside an op, and the `torch` back end needs it.
        with internals.excluding("AutogradFunctionality", False):
            found = op.run_backward(plan, x, saved, grads, wanted)
        return _apart([found[name] for name in wanted], grads)

    def call_backward(
        forced: str | None, x: Any, saved: Tensors, grads: Tensors, wanted: Names
    ) -> Gradients:
        needs = [name in wanted for name in fields]
        found = backward_ops[int(op.needs_host(x))](*join(x, forced, saved, grads, needs))
        return dict(zip(wanted, found, strict=True))

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        x, forced, keep = split(inputs, 2)
        # A graph traced under no_grad and differentiated after all has kept no workspace.
        ctx.forced, ctx.described = forced if keep else "torch", memory.describe(x[: op.tensors])
        # A trace cannot read the lengths, to see in backward whether they have changed.
        copies = {fields[i]: x[i].clone() for i in op.lengths if x[i] is not None and x[i].is_cpu}
        autograd.save(op, ctx, tuple(x._replace(**copies)), as_tuple(output))

    def differentiate(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        found = autograd.differentiate(op, ctx, ctx.saved_tensors, grads, call_backward, ctx.forced)
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))

    def call(x: Any, forced: str | None, keep: bool) -> Tensors:
        return as_tuple(forward_ops[int(op.needs_host(x))](*join(x, forced, keep)))[: op.results]

    returns = ", ".join(["Tensor"] * (op.results + op.workspace))
    forward_ops = _define(op, op.name, schema("bool keep", f"({returns})"), forward, allocate)
    backward_schema = schema("Tensor[] saved, Tensor?[] grads, bool[] needs", "Tensor[]")
    backward_ops = _define(op, f"{op.name}_backward", backward_schema, backward, allocate_gradients)
    for overload in forward_ops:
        torch.library.register_autograd(
            overload, differentiate, setup_context=setup_context, lib=_LIBRARY
        )
        for key in ("AutocastCPU", "AutocastCUDA") if op.autocasts else ():
            _LIBRARY.impl(overload, functools.partial(_cast, op, overload, key), key)
    return call


def _define(
    op: Definition[Any], name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]
) -> list[Any]:
    """The overloads of `name`, indexed by `op.needs_host`.

    The second, `name.host`, is the same function with a tag that keeps it out of CUDA graphs.
    """
    overloads: dict[str, list[Any]] = {name: []}
    if op.lengths:
        overloads[f"{name}.host"] = [torch.Tag.cudagraph_unsafe]
    for overload, tags in overloads.items():
        _LIBRARY.define(overload + schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
        _LIBRARY.impl(overload, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"absa_kernels::{overload}", fake, lib=_LIBRARY)
    packet = getattr(torch.ops.absa_kernels, name)
    return [packet.default, packet.host] if op.lengths else [packet.default]


def _cast(op: Definition[Any], overload: Any, key: str, *arguments: Any) -> Any:
    """Autocast for an exported program, whose graph has no casts of its own."""
    floats = list(map(autocast, arguments[: op.differentiable]))
    with internals.excluding(key, True):
        return overload(*floats, *arguments[op.differentiable :])


def as_tuple(returns: Any) -> Sequence[Tensor]:
    """The dispatcher takes and gives a lone output bare."""
    return (returns,) if isinstance(returns, Tensor) else returns


def _as_returns(outputs: Sequence[Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _complete(outputs: Tensors, op: Definition[Any], like: Tensor) -> list[Tensor]:
    """A schema has no optional outputs, so those that are None or left off become empty."""
    outputs = [*outputs, *[None] * (op.results + op.workspace - len(outputs))]
    return [like.new_empty(0) if output is None else output for output in outputs]


def _conform(output: Tensor, promised: Tensor) -> Tensor:
    """`output` with exactly the shape and strides that a trace was promised."""
    same = output.shape == promised.shape and output.stride() == promised.stride()
    if same and output.dtype == promised.dtype and output.numel() and not internals.is_view(output):
        return output
    if output.shape == promised.shape:
        return promised.copy_(output)
    flat = promised.view(-1)
    flat[: output.numel()] = output.reshape(-1)
    flat[output.numel() :] = 0
    return promised


def _apart(outputs: Sequence[Tensor], given: Tensors) -> list[Tensor]:
    """Contiguous, and each at the start of memory that it shares with none of the others."""
    taken = {tensor.untyped_storage().data_ptr() for tensor in given if tensor is not None}
    found = []
    for output in outputs:
        if output.data_ptr() in taken or output.storage_offset() or not output.is_contiguous():
            output = output.clone(memory_format=torch.contiguous_format)
        taken.add(output.data_ptr())
        found.append(output)
    return found
