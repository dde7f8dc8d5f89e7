"""Which tensors a kernel can read through a pointer, and what is done with the others.

a lazy negation, a zero tensor, a sparse or MKL-DNN tensor    copied into plain memory
a DTensor                                                     gathered on every rank
any other wrapper subclass, or a batched tensor               left to stock PyTorch
a tensor whose storage was freed                              an error

Inputs and incoming gradients are never written to. If an input has another shape, dtype or device
by the time of backward, as after `model.double()`, backward raises.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends import calls, internals
from absa_kernels.core.plan import Tensors
from absa_kernels.layout.checks import ArgumentValueError

PLAIN = frozenset({Tensor, torch.nn.Parameter})

Description = tuple[int, torch.Size, torch.dtype, torch.device]  # of the tensor at an index


def all_plain(tensors: Tensors) -> bool:
    """A quick test that there is nothing to do. Whatever is no tensor passes."""
    try:
        for tensor in tensors:
            if tensor is None:
                continue
            if type(tensor) in PLAIN:
                if not tensor.data_ptr() or tensor.is_neg():
                    return False
            elif isinstance(tensor, Tensor):
                return False
    except RuntimeError:  # it has no storage
        return False
    return True


def describe(tensors: Tensors) -> list[Description]:
    return [(i, t.shape, t.dtype, t.device) for i, t in enumerate(tensors) if t is not None]


def still_plain(tensors: Tensors, described: list[Description]) -> bool:
    """`all_plain` for the tensors that were described, and whether each is as it was then."""
    try:
        for index, shape, dtype, device in described:
            t = tensors[index]
            if t.shape != shape or t.dtype is not dtype or t.device != device:
                return False
            if type(t) not in PLAIN or not t.data_ptr() or t.is_neg():
                return False
    except RuntimeError:
        return False
    return True


def watch(holders: Callable[[Any], tuple[Any, ...]], owner: Any) -> Callable[[Any], bool]:
    """A test that the lists and dicts of `holders(owner)` hold what they hold now, unchanged.

    That is, each tensor is in the same memory, and PyTorch has counted no write to it. The test
    does not keep `owner` alive.
    """
    held = _contents(holders(owner))
    tensors = tuple({id(t): t for t in held if isinstance(t, Tensor)}.values())
    counted = tuple(t for t in tensors if not t.is_inference())
    compiled, given = calls.functions(), (holders(owner), tensors, counted)
    stamp = compiled.stamp if compiled and compiled.stamp(*given) else _stamp
    seen = stamp(*given)

    def stands(owner: Any, kept: object = held) -> bool:  # so that no new object gets their ids
        return stamp(holders(owner), tensors, counted) == seen is not None

    return stands


def _contents(holders: tuple[Any, ...]) -> list[Any]:
    parts = [[*each, *each.values()] if isinstance(each, Mapping) else each for each in holders]
    return [item for part in parts for item in part]


def _stamp(holders: tuple[Any, ...], tensors: Tensors, counted: Tensors) -> object:
    try:
        addresses = [t.data_ptr() for t in tensors]
    except RuntimeError:  # one has no memory
        return None
    return [*map(id, _contents(holders))], addresses, [*map(internals.version, counted)]


def is_subclass(tensor: Any) -> bool:
    return type(tensor) not in PLAIN and isinstance(tensor, Tensor)


def is_wrapper(tensor: Any) -> bool:
    """Whether its class defines PyTorch's operators anew, as that of a quantised weight does."""
    return (
        is_subclass(tensor)
        and type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
        and not isinstance(tensor, internals.PLACEHOLDERS)
    )


def is_opaque(tensor: Any) -> bool:
    """Whether only PyTorch's own operators can reach the values of a `materialised` tensor."""
    if type(tensor) not in PLAIN:
        return is_wrapper(tensor)
    try:
        return not tensor.data_ptr() and tensor.numel() > 0 and not tensor.is_meta
    except RuntimeError:
        return True


def materialised(name: str, tensor: Any) -> Any:
    """The tensor in plain memory, if a copy can bring it there. Gradients pass through the copy."""
    if not isinstance(tensor, Tensor) or isinstance(tensor, internals.PLACEHOLDERS):
        return tensor
    if tensor.is_nested:
        raise ArgumentValueError(f"{name} is a nested tensor: pass its values and their lengths")
    if is_wrapper(tensor):
        return tensor
    if tensor.layout != torch.strided:
        return tensor.to_dense()
    if tensor.is_neg() or internals.is_zero_tensor(tensor):
        return tensor.clone()
    if _was_freed(tensor):
        raise RuntimeError(f"the memory of {name} has been freed")
    return tensor


def _was_freed(tensor: Tensor) -> bool:
    try:
        return tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0
    except RuntimeError:
        return False


def device_mesh(tensors: Tensors) -> Any:
    """That of the first DTensor, or None if there is none."""
    distributed = sys.modules.get("torch.distributed.tensor")
    for tensor in tensors if distributed else ():
        if isinstance(tensor, distributed.DTensor):  # type: ignore[union-attr]
            return tensor.device_mesh
    return None


def call_replicated(function: Callable[[Any], Tensors], x: Any, mesh: Any) -> Tensors:
    """`function(x)` on the whole of each DTensor in `x`. The results are replicated over `mesh`."""
    from torch.distributed.tensor import DTensor

    whole = x._make([item.full_tensor() if isinstance(item, DTensor) else item for item in x])
    return [y if y is None else DTensor.from_local(y, mesh) for y in function(whole)]
