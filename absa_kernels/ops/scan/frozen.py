"""A plan on weights that were packed once, for `freeze`."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.backends import native
from absa_kernels.core.autograd import recomputed
from absa_kernels.core.packed import Packed, pack, table
from absa_kernels.ops.recurrent.base import STACKS
from absa_kernels.ops.scan.graph import Level, Node
from absa_kernels.ops.scan.native import Kernel
from absa_kernels.ops.scan.packing import Packing
from absa_kernels.ops.scan.plan import Operands, Plan

# A product that does not read the state may read raw features, whose detail no byte can hold.
_WIDER = {torch.int8: torch.int16, torch.bfloat16: torch.float32}


class Frozen:
    """A layer's packed weights, by their slots in the prelude. Each follows its tensor."""

    def __init__(self, layer: nn.Module) -> None:
        key, mark = id(layer), vars(layer)["_absa_kernels"]
        self.owner = weakref.ref(layer, lambda _: STACKS.pop(key, None))
        self.dtype = mark["wider"].get("weights", mark["dtype"])
        self.matrices: dict[Any, Packed] = {}

    def product(self, node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return self._packed(node, weight, bias).linear(x.contiguous(), watch=True)

    def scan(self, kernel: Kernel, sizes: tuple[int, ...], tensors: Sequence[Tensor]) -> Any:
        given = dict(zip(kernel.step.given, tensors, strict=False))
        matrices = [self._packed(n, given[n.args[1]], None) for n in kernel.products_in_order()]
        return kernel.frozen(sizes, tensors, table(matrices) if matrices else None)

    def _packed(self, product: Node, weight: Tensor, bias: Tensor | None) -> Packed:
        dtype = self.dtype if product.level == Level.STEP else _WIDER.get(self.dtype, self.dtype)
        packed = self.matrices.get(key := (product.args[1].detail, dtype, bias is None))
        if not (packed and packed.is_of(weight, bias)):
            packed = (packed and packed.moved_to(weight, bias)) or pack(weight, bias, 1, dtype)
            self.matrices[key] = packed
        return packed


def run(layer: nn.Module, plan: Plan, x: Operands, packing: Packing) -> list[Tensor]:
    """As `Plan.run`. A gradient is that of the float weights."""
    frozen = STACKS.get(id(layer)) or STACKS.setdefault(id(layer), Frozen(layer))
    with torch.no_grad():
        try:
            results = plan.run(x, packing, True, frozen)
        except native.Stale:
            frozen.matrices.clear()
            results = plan.run(x, packing, True, frozen)

    def unfrozen(arguments: Sequence[Tensor], slots: Sequence[Tensor]) -> list[Tensor]:
        return plan.run(x._replace(arguments=arguments, slots=slots), packing, True)

    tensors = [each if isinstance(each, Tensor) else None for each in x.arguments]
    return recomputed(results, unfrozen, tensors, x.slots)
