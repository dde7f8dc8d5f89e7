"""The one autograd definition of an op, which eager and traced calls share."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import internals
from absa_kernels.core import memory, replay
from absa_kernels.core.definition import Definition, gradients
from absa_kernels.core.plan import Tensors

Pass = Callable[..., Tensors]


def save(op: Definition[Any], ctx: Any, x: Sequence[Any], outputs: Tensors) -> None:
    ctx.set_materialize_grads(False)
    if len(outputs) > op.results:
        ctx.mark_non_differentiable(*[y for y in outputs[op.results :] if y is not None])
    ctx.scalars = x[op.tensors :]
    ctx.save_for_backward(*x[: op.tensors], *outputs[op.saved])


def differentiate(
    op: Definition[Any], ctx: Any, tensors: Any, grads: Tensors, run: Callable[..., Any], way: Any
) -> list[Tensor | None]:
    """The differentiable inputs' gradients, from the saved `tensors`, by `run(way, x, ...)`.

    `ctx.described` holds what forward was given. Autograd does not notice when `Module.to` or an
    assignment to `.data` replaces that, and a kernel would then read out of bounds.
    """
    fields, grads = op.inputs._fields, grads[: op.results]
    stock = torch.is_grad_enabled() or internals.transforming()  # double backward, or vmap over it
    others = *tensors[op.tensors :], *grads
    if not (memory.still_plain(tensors, ctx.described) and memory.all_plain(others)):
        for before, after in zip(ctx.described, memory.describe(tensors), strict=False):
            if before != after:
                change = "changed its shape, dtype or device between forward and backward"
                raise RuntimeError(f"{fields[before[0]]} {change}")
        labels = itertools.chain(fields[: op.tensors], itertools.repeat("a saved output"))
        tensors = tuple(map(memory.materialised, labels, tensors))
        grads = [memory.materialised("a gradient", grad) for grad in grads]
        stock = stock or any(map(memory.is_opaque, (*tensors, *grads)))

    x = tuple.__new__(op.inputs, tensors[: op.tensors] + ctx.scalars)
    if stock:
        run, way, x = op.run_backward, op.reference_plan, op.check_values(x)
    names = fields[: op.differentiable]
    wanted = list(itertools.compress(names, ctx.needs_input_grad))
    return list(map(run(way, x, tensors[op.tensors :], grads, wanted).get, names))


def function(op: Definition[Any]) -> Callable[..., Tensors]:
    """The op as an `autograd.Function` of `(*differentiable inputs, x, prepared)`."""

    def run_backward(ctx: Any, tensors: Tensors, grads: Tensors) -> tuple[Any, ...]:
        found = differentiate(op, ctx, tensors, grads, op.run_backward, ctx.prepared.plan)
        return *found, None, None

    return as_function(type(op).__name__, *passes(op, run_backward))


def passes(op: Definition[Any], run_backward: Callable[..., Tensors]) -> tuple[Pass, Pass]:
    """The forward and backward of a Function whose last arguments are x and its `Prepared`.

    Backward returns `run_backward(ctx, saved tensors, grads)`, or replays that.
    """

    def forward(ctx: Any, *arguments: Any) -> Tensors:
        x, prepared = arguments[-2:]
        ctx.prepared = prepared
        outputs = prepared.forward(x) if prepared.forward else (*op.run(prepared.plan, x, True),)
        save(op, ctx, x, outputs)
        if prepared.lengths:
            ctx.lengths = [(i, x[i].tolist()) for i in prepared.lengths]
        return outputs

    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        given, prepared = ctx.saved_tensors + grads, ctx.prepared
        for index, values in ctx.lengths if prepared.lengths else ():
            # They may share memory with a NumPy array, whose changes autograd cannot see.
            if given[index].tolist() != values:
                given = *given[:index], given[index].new_tensor(values), *given[index + 1 :]
        replays = prepared.backwards
        if replays is not None and (kind := replays.kind(given, ctx.needs_input_grad)):
            if replayed := replays.get(kind):
                return replayed(given)
            replays.count(kind, replay.record, partial(run, ctx, len(grads)), given)
        return run(ctx, len(grads), given)

    def run(ctx: Any, outputs: int, given: Tensors) -> Tensors:
        """`given` is the saved tensors, then a gradient for each of the outputs."""
        ctx.described = ctx.prepared.described
        return run_backward(ctx, given[:-outputs], given[-outputs:])

    return forward, backward


def as_function(name: str, forward: Pass, backward: Pass) -> Callable[..., Tensors]:
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return internals.bare_apply(type(name, (torch.autograd.Function,), methods))


def wants_gradient(tensors: Tensors) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and getattr(tensor, "requires_grad", False):
                return True
    return False


def recomputed(results: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """`results`, which stand for `function(*arguments)`, with the gradient of that call."""
    if not torch.is_grad_enabled():
        return results
    leaves, structure = internals.tree_flatten(arguments)
    if not wants_gradient(leaves):
        return results
    outputs, returned = internals.tree_flatten(results)

    def flat(*tensors: Any) -> Tensors:
        return internals.tree_leaves(function(*structure.unflatten(tensors)))

    return returned.unflatten(_Recomputed.apply(outputs, flat, *leaves))


class _Recomputed(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx: Any, outputs: Tensors, function: Any, *tensors: Any) -> tuple[Tensor, ...]:
        ctx.function = function
        ctx.save_for_backward(*tensors)
        return tuple(outputs)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
        tensors = dict(enumerate(ctx.saved_tensors))
        wanted = dict(itertools.compress(tensors.items(), ctx.needs_input_grad[2:]))
        found = gradients(lambda given: ctx.function(*(tensors | given).values()), wanted, grads)
        return None, None, *map(found.get, tensors)
