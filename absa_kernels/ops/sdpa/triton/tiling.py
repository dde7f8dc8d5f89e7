"""The size of each kernel's tiles: as large as compiles without spills. None has been timed."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from absa_kernels.backends.triton import interpreting
from absa_kernels.ops.penalty.kinds import ACROSS_HEADS
from absa_kernels.ops.sdpa.inputs import Inputs
from absa_kernels.ops.sdpa.triton.arguments import Call


class Tiling(NamedTuple):
    queries: int
    keys: int
    columns: int  # the most that a program accumulates; a wider result takes more programs
    depth: int  # the most that one step of a product sums over
    warps: int
    stages: int  # with 2, the next tile is loaded while this one is used
    transposed: bool = False

    def of_queries(self, count: int) -> int:
        return -(-count // self.queries)

    def of_keys(self, count: int) -> int:
        return -(-count // self.keys)

    def of_columns(self, *operands: Tensor) -> int:
        """At least one, since a result of no width still has its statistics."""
        return max(1, *[-(-operand.shape[3] // self.columns) for operand in operands])

    def applied(self, call: Call) -> Call:
        constants = self.queries, self.keys, self.columns, self.depth, self.transposed
        return Call._make((*call[: -len(constants)], *map(tl.constexpr, constants)))


class Tilings(NamedTuple):
    queries: Tiling  # for forward, and for the gradient of the queries
    keys: Tiling  # for the gradients of the keys and values
    cells: Tiling  # for the kernels that accumulate no rows


# Each is a ladder, whose next rung leaves a thread more registers.
TENSOR_CORES = (
    Tiling(64, 32, columns=128, depth=128, warps=4, stages=2),
    Tiling(64, 16, columns=128, depth=128, warps=4, stages=2),
    Tiling(32, 32, columns=128, depth=128, warps=8, stages=2),
    Tiling(32, 32, columns=64, depth=32, warps=8, stages=1),
)
# A product of plain multiply-adds holds the whole depth of both operands in registers.
MULTIPLY_ADDS = (
    Tiling(64, 32, columns=128, depth=16, warps=8, stages=1),
    Tiling(32, 32, columns=128, depth=16, warps=8, stages=1),
    Tiling(32, 16, columns=128, depth=16, warps=8, stages=1),
    Tiling(16, 16, columns=64, depth=16, warps=8, stages=1),
)
# The interpreter's time follows the number of tiles, and not their size.
INTERPRETER = (Tiling(64, 64, columns=128, depth=128, warps=4, stages=1),)


def choose(x: Inputs) -> Tilings:
    """Only by what the probe knows of a call, so that it tests the same tiles."""
    ladder = _ladder(x.query)
    widest = max(t.shape[3] for t in (x.query, x.value, x.teacher_query) if t is not None)
    extras = sum(tensor is not None for tensor in (x.bias, x.mask, x.teacher_query))
    rung = (widest > 64) + (widest > 128) + extras + x.with_weights + (x.kind == ACROSS_HEADS)
    queries, keys = (ladder[min(n, len(ladder) - 1)] for n in (rung, rung + 1))
    cells = ladder[min(max(rung, 2), len(ladder) - 1)]._replace(stages=1)
    keys = keys._replace(queries=keys.keys, keys=keys.queries, transposed=True)
    if x.query.shape[2] == 1:  # as in decoding
        queries, keys = queries._replace(queries=16, keys=keys.keys), keys._replace(queries=16)
    return Tilings(queries, keys, cells)


def _ladder(query: Tensor) -> tuple[Tiling, ...]:
    if interpreting():
        return INTERPRETER
    with torch.cuda.device(query.get_device()):
        target = triton.runtime.driver.active.get_current_target()
    ladder = MULTIPLY_ADDS if query.dtype == torch.float32 else TENSOR_CORES
    if target.backend == "hip":  # Its warps are twice as wide, and dropout breaks its pipeliner.
        return tuple(tiles._replace(warps=4, stages=1) for tiles in ladder)
    if ladder is TENSOR_CORES and target.arch < 80:  # Triton uses none, and the halves take room.
        return MULTIPLY_ADDS[1:]
    if ladder is TENSOR_CORES and target.arch >= 100:  # Blackwell spills on the second rung.
        return ladder[0], ladder[2], *ladder[2:]
    return ladder
