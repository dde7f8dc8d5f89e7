"""What each tensor of a traced step stands for.

A tensor that follows from the weights alone is *shared*. The operators that make it are kept as
they are, to be run by PyTorch once in each call. Every other tensor has a twin of `Addresses`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends.internals import tree_leaves
from absa_kernels.ops.scan import graph
from absa_kernels.ops.scan.addresses import MIXED, Addresses
from absa_kernels.ops.scan.graph import Level, Node
from absa_kernels.ops.scan.prelude import Prelude
from absa_kernels.ops.scan.refusal import Unfusable

MASKS = torch.bool, torch.uint8


class Twins(dict[Tensor, Tensor]):
    """Those of the tensors that have the batch. `locate` numbers the cell's own for `Prelude`."""

    def __init__(self, batch: int, dtype: torch.dtype, locate: Callable[[Tensor], int]) -> None:
        self.batch, self.dtype, self.locate = batch, dtype, locate
        self.addresses, self.prelude = Addresses(batch), Prelude()
        self.leaves: list[Node] = []
        self.slots: dict[Tensor, int] = {}  # of the shared tensors, in the prelude
        self.shared: dict[Tensor, Tensor] = {}  # their twins, which are in no sequence
        self.numberings: set[Tensor] = set()  # each `arange` of the batch
        self.read_only: dict[int, str] = {}  # what each storage is, by its address

    def of(self, value: Any) -> Tensor:
        """That of any tensor or number."""
        if not isinstance(value, Tensor):
            return self.addresses.of(graph.constant(value, 1)).view(())
        if value in self:
            return self[value]
        if value not in self.shared:
            node = self.shared_leaf("shared", value)
            self.shared[value] = self.addresses.of(node).view(value.shape)
        return self.shared[value]

    def set(self, tensor: Tensor, twin: Tensor) -> None:
        self[tensor] = like(tensor, twin)

    def add_leaf(self, kind: str, number: int, tensor: Tensor, level: Level) -> None:
        node = self._leaf(kind, number, tensor.numel() // self.batch, level, tensor)
        rows = self.in_rows(self.addresses.of(node).expand(self.batch, -1))
        self.set(tensor, rows.view(tensor.shape))

    def batch_dim(self, tensor: Tensor) -> int | None:
        return next((d for d, n in enumerate(tensor.shape) if n % self.batch == 0 < n), None)

    def in_rows(self, twin: Tensor) -> Tensor:
        return self.addresses.in_rows(twin, self.batch_dim(twin) or 0)

    def _leaf(self, kind: str, number: int, width: int, level: Level, tensor: Tensor) -> Node:
        if not width:
            raise Unfusable("it has a tensor with no values")
        self.leaves.append(graph.leaf(kind, number, width, level, tensor.dtype))
        return self.leaves[-1]

    # Shared tensors

    def share(self, op: Any, args: Any, named: dict[str, Any], result: Any, detached: bool) -> None:
        results = [] if result is None else tree_leaves(result)  # a test, as in `solve`, has none
        if not all(isinstance(each, Tensor) for each in results):
            raise Unfusable(f"there is no primitive for {op}")
        if _shape_follows_values(op, args):
            raise Unfusable("it makes a tensor whose shape depends on values")
        slots = self.prelude.call(op, args, named, self.slot, len(results), detached)
        self.slots.update(zip(results, slots, strict=True))

    def slot(self, tensor: Tensor) -> int:
        if tensor in self.numberings:
            raise Unfusable(MIXED)
        if tensor not in self.slots:
            self.slots[tensor] = self.prelude.source(self.locate(tensor))
            self.protect(tensor, "a parameter, a buffer or an attribute")
        return self.slots[tensor]

    def shared_leaf(self, kind: str, tensor: Tensor) -> Node:
        self.expect_dtype(tensor, integers=True, scalars=True)
        slot = self.slot(tensor)
        self.protect(tensor, "a tensor that it has already used")
        return self._leaf(kind, slot, tensor.numel(), Level.SHARED, tensor)

    def fixed_index(self, value: Any) -> Any:
        """Its values are built into the graph."""
        if not isinstance(value, Tensor):
            return value
        if value in self or value.dtype in MASKS:
            raise Unfusable("it indexes by the values of a tensor")
        self.protect(value, "a tensor that it has already used")
        self.prelude.assume(self.slot(value), value.clone())
        return value.cpu()

    # Limits

    def protect(self, tensor: Tensor, what: str) -> None:
        self.read_only.setdefault(_storage(tensor), what)

    def expect_writable(self, tensor: Tensor) -> None:
        if tensor not in self:
            self.slot(tensor)
        if what := self.read_only.get(_storage(tensor)):
            raise Unfusable(f"it writes in place to {what}")

    def expect_dtype(self, tensor: Tensor, integers: bool = False, scalars: bool = False) -> None:
        if tensor.dtype in (self.dtype, torch.bool) or (integers and is_integer(tensor)):
            return
        if not (scalars and tensor.dim() == 0 and tensor.is_floating_point()):
            raise Unfusable(f"it computes in {tensor.dtype} as well as in {self.dtype}")


def like(tensor: Tensor, twin: Tensor) -> Tensor:
    """A copy of the twin that allows the same views as the tensor."""
    if any(stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride())):  # noqa: B905
        return twin.contiguous()
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=torch.int64).copy_(twin)


def _shape_follows_values(op: Any, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(each is not None and each.dtype in MASKS for each in args[1])
    return torch.Tag.dynamic_output_shape in op.tags


def is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
