"""The launches of a plan. Triton takes longer to find a binary than a short sequence to run."""

from collections.abc import Hashable
from typing import Any

from absa_kernels.backends.triton.launch import Repeated
from absa_kernels.core.plan import Tensors
from absa_kernels.ops.sdpa.triton.arguments import Call
from absa_kernels.ops.sdpa.triton.tiling import Tiling


class Launches:
    """Those of one pass, for the calls of a plan that have the same `layout` and options."""

    def __init__(self, device: int) -> None:
        self.device = device
        self.known: dict[Hashable, tuple[Repeated, tuple[Any, ...]]] = {}  # by kernel

    def __call__(
        self, kernel: Any, grid: tuple[int, int], tiles: Tiling, call: Call, *own: Any
    ) -> None:
        if kernel.fn not in self.known:
            options = tiles.warps, tiles.stages, tiles.registers
            self.known[kernel.fn] = Repeated(kernel, grid, self.device, *options), tiles.constants()
        launch, constants = self.known[kernel.fn]
        launch(Call._make(call[: -len(constants)] + constants), *own)


def layout(tensors: Tensors) -> Hashable:
    """All that a binary may assume of tensors whose shapes are known."""
    return tuple([t if t is None else (t.stride(), t.dtype, t.data_ptr() & 15) for t in tensors])
