"""The packed weights of frozen linear layers and attention, and the products on them."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.adoption.operands import FLOATS, is_forced, is_matrix, is_ordinary
from absa_kernels.backends import internals, native
from absa_kernels.core import autograd, memory, replay
from absa_kernels.ops.linear import choice
from absa_kernels.ops.linear.gradient import as_linear
from absa_kernels.ops.recurrent.base import STACKS

_SMALL = 1 << 15  # weights; on a few rows, such a layer takes PyTorch less time than our call does
_NARROWEST = 16  # inputs or outputs of a layer that gains by being packed
_MOST_KINDS = 64  # of call; a model has hundreds of layers, and a server sees thousands of shapes


class Factor(NamedTuple):
    """The weight `[O, I]` and the bias of one of a layer's products."""

    name: str  # of the parameter, which decides its precision
    part: str  # of that, such as "kv"
    weight: Any
    bias: Any


class _Replay(NamedTuple):
    stands: Callable[[Any], bool]  # whether the layer's weights are still those that were packed
    recording: replay.Recording
    operands: list[Any]  # which follow the input


class _Matrices(dict[str, Any]):
    """A frozen layer's entry in `STACKS`: its `Packed` weights, while it lives."""

    def __init__(self, module: Any) -> None:
        self.owner = weakref.ref(module, partial(STACKS.pop, id(module)))
        self.replays = replay.Replays(most=_MOST_KINDS)


def is_worth_packing(weight: Any, overhead: int = 1) -> bool:
    """`overhead` is the cost of a call's Python, as a multiple of a linear layer's."""
    if not (is_matrix(weight) and weight.is_floating_point()):
        return False
    return weight.numel() > overhead * _SMALL and min(weight.shape) >= _NARROWEST


def packed(module: Any, factor: Factor) -> Any:
    """Its `Packed` form, or None if it is to have none."""
    name, part, weight, bias = factor
    known = STACKS.get(id(module), {}).get(part)
    if known and known.is_of(weight, bias):
        return known
    frozen, tensors = module._absa_kernels, [t for t in (weight, bias) if t is not None]
    dtype = frozen["wider"].get(name, frozen["dtype"])
    floats = FLOATS[:1] if dtype == torch.float32 else FLOATS
    if not all(type(t) in memory.PLAIN and t.is_cpu and t.dtype in floats for t in tensors):
        return None
    if not (is_worth_packing(weight) and memory.all_plain(tensors) and native.isa()):
        return None
    if bias is not None and (bias.shape, bias.dtype) != (weight.shape[:1], weight.dtype):
        return None
    from absa_kernels.core.packed import pack_linear  # which loads the kernels

    if known:
        STACKS.pop(id(module), None)
    matrix = pack_linear(weight, bias, dtype)
    STACKS.setdefault(id(module), _Matrices(module))[part] = matrix
    return matrix


def repeat(
    module: Any, part: str, input: Tensor, weight: Any, bias: Any, activation: int = 0
) -> Tensor | None:
    """The output of a `product` like many before it, and None for any other."""
    if not ((matrices := STACKS.get(id(module))) and matrices.replays):
        return None
    if module.training and _is_trained(weight, bias):
        return None
    found = matrices.replays.get(_kind(part, input, weight, bias, activation))
    if not (found and found.stands(module)):
        return None
    try:
        (output,) = found.recording((input, *found.operands))
    except native.Stale:
        return None
    backends.record("native")
    return output


def product(module: Any, factor: Factor, input: Tensor, activation: int = 0) -> Tensor | None:
    """`F.linear` on a frozen layer's packed weights, or None if those are not to serve the call.

    An `activation` may follow only if no gradient is wanted. A kind of call that needs nothing but
    the kernel is recorded for `repeat`.
    """
    _, part, weight, bias = factor
    if not _is_wanted(module, input, weight):
        return None
    output = _checked_product(module, factor, input, activation)
    if output is None or output.requires_grad or input.dtype is not torch.float32:
        return output
    kind, matrices = _kind(part, input, weight, bias, activation), STACKS.get(id(module))
    if kind and matrices:
        matrices.replays.count(kind, _record, module, matrices[part], input, activation)
    return output


def _kind(part: str, input: Tensor, weight: Any, bias: Any, activation: int) -> bytes | None:
    modes = internals.any_autocast(), internals.intercepting()
    return replay.kind(part, input, weight, bias, int(activation), *modes)


def _record(module: Any, matrix: Any, input: Tensor, activation: int) -> _Replay | None:
    leaves, structure = internals.tree_flatten(matrix._replace(stamp=None))
    stands = memory.watch(internals.weights_holders(module), module)

    def run(given: Any) -> tuple[Tensor]:
        return (structure.unflatten(given[1:]).linear(given[0].contiguous(), True, activation),)

    recording = replay.record(run, (input, *leaves))
    return _Replay(stands, recording, leaves) if recording else None


def _checked_product(module: Any, factor: Factor, input: Tensor, activation: int) -> Tensor | None:
    _, _, weight, bias = factor
    recorded = autograd.wants_gradient((input, weight, bias))
    if recorded and module._absa_kernels["dtype"] is torch.float32:
        return None  # a converted layer gives the same, with a faster backward
    if module.training and _is_trained(weight, bias):
        return None  # every step would have to pack them again
    if internals.any_autocast() or not is_ordinary(input, weight, bias):
        return None
    if input.dtype is not weight.dtype or input.shape[-1:] != weight.shape[1:]:
        return None
    if not (matrix := packed(module, factor)):
        return None
    floats = input.float().contiguous()
    try:
        output = matrix.linear(floats, True, activation)
    except native.Stale:
        STACKS.pop(id(module), None)
        matrix = packed(module, factor)
        output = matrix.linear(floats, False, activation)  # a writer may be at work
    backends.record("native")
    output = output.to(input.dtype)
    return as_linear(output, input, weight, bias) if recorded else output


def _is_trained(*weights: Any) -> bool:
    """A reentrant checkpoint records nothing in its first run, which has to equal its second."""
    records = torch.is_grad_enabled() or internals.inside_function()
    return records and any(each is not None and each.requires_grad for each in weights)


def _is_wanted(module: Any, input: Tensor, weight: Any) -> bool:
    """A narrow type always is, so that the batch does not decide how a row is rounded."""
    if not is_matrix(weight):
        return False
    if module._absa_kernels["dtype"] is not torch.float32:
        return True
    columns, width = weight.shape
    return choice.packed_is_faster(input.numel() // (width or 1), columns * width) or is_forced()
