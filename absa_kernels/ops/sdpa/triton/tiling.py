"""The size of each kernel's tiles, chosen from the compiled code. None has been timed."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from absa_kernels.backends.triton import interpreting
from absa_kernels.ops.penalty.kinds import ACROSS_HEADS
from absa_kernels.ops.sdpa.inputs import Inputs


class Tiling(NamedTuple):
    queries: int
    keys: int
    columns: int  # the most that a program accumulates; a wider result takes more programs
    depth: int  # the most that one step of a product sums over
    warps: int
    stages: int  # the tiles that are in shared memory or on their way there
    transposed: bool = False
    registers: int = 255  # the most that a thread may take

    def of_queries(self, count: int) -> int:
        return -(-count // self.queries)

    def of_keys(self, count: int) -> int:
        return -(-count // self.keys)

    def of_columns(self, *operands: Tensor) -> int:
        """At least one, since a result of no width still has its statistics."""
        return max(1, *[-(-operand.shape[3] // self.columns) for operand in operands])

    def constants(self) -> tuple[tl.constexpr, ...]:
        """The last fields of a `Call`."""
        constants = self.queries, self.keys, self.columns, self.depth, self.transposed, self.stages
        return tuple(map(tl.constexpr, constants))


class Tilings(NamedTuple):
    forward: Tiling
    overlaps: Tiling
    queries: Tiling  # for the gradient of the queries
    keys: Tiling  # for the gradients of the keys and values
    cells: Tiling  # for the kernels that accumulate no rows


# These tables give the queries as the rows that run down a tile, and `choose` turns one round.
# Each ladder's next rung leaves a thread more registers.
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


def _hopper(down: int, across: int, registers: int = 255) -> Tiling:
    """Four warps multiply 64 rows. With under three stages, a load starts when it is needed."""
    return Tiling(down, across, 128, 128, warps=down // 16, stages=3, registers=registers)


# For forward and the two gradients in half precision, by the widest row and by what else the call
# has. With 168 registers, three programs share a multiprocessor. Comparing heads loads every other
# head's rows for each tile, which a large tile repays better.
HOPPER = {
    (64, "nothing"): (_hopper(64, 64, 168), _hopper(64, 64), _hopper(64, 64)),
    (64, "dropout"): (_hopper(64, 64), _hopper(64, 32), _hopper(64, 32)),
    (64, "an extra"): (_hopper(64, 64), _hopper(64, 32), _hopper(64, 32)),
    (64, "heads"): (_hopper(64, 64, 168), _hopper(128, 64), _hopper(128, 64)),
    (128, "nothing"): (_hopper(128, 64), _hopper(128, 64), _hopper(64, 32)),
    (128, "dropout"): (_hopper(128, 32), _hopper(128, 32), TENSOR_CORES[2]),
    (128, "an extra"): (_hopper(128, 32), _hopper(128, 32), _hopper(128, 16)),
    (128, "heads"): (_hopper(128, 64), _hopper(128, 32), _hopper(128, 16)),
}


def choose(x: Inputs) -> Tilings:
    """Only by what the probe knows of a call, so that it tests the same tiles."""
    target = _target(x.query)
    ladder = _ladder(target, x.query.dtype)
    widest = max(t.shape[3] for t in (x.query, x.value, x.teacher_query) if t is not None)
    extras = sum(tensor is not None for tensor in (x.bias, x.mask, x.teacher_query))
    extras += x.with_weights + (x.kind == ACROSS_HEADS)
    rung = (widest > 64) + (widest > 128) + extras
    crowded = widest > 64 or x.kind == ACROSS_HEADS  # for the query's gradient, with its mean key
    rungs = rung, rung + crowded, rung + 1, max(rung, 2)
    forward, queries, keys, cells = (ladder[min(n, len(ladder) - 1)] for n in rungs)
    overlaps = cells = cells._replace(stages=1)

    if x.query.shape[2] == 1:  # as in decoding
        forward, queries = (t._replace(queries=16, keys=keys.queries) for t in (forward, queries))
        keys = keys._replace(keys=16)
    elif ladder is TENSOR_CORES and target.arch == 90 and widest <= 128 and extras <= 1:
        forward, queries, keys = HOPPER[64 if widest <= 64 else 128, _burden(x, extras)]
        overlaps = forward
    keys = keys._replace(queries=keys.keys, keys=keys.queries, transposed=True)
    return Tilings(forward, overlaps, queries, keys, cells)


def _burden(x: Inputs, extras: int) -> str:
    if extras:
        return "heads" if x.kind == ACROSS_HEADS else "an extra"
    return "nothing" if x.seed is None else "dropout"


def _target(like: Tensor) -> Any:
    if interpreting():
        return None
    with torch.cuda.device(like.get_device()):
        return triton.runtime.driver.active.get_current_target()


def _ladder(target: Any, dtype: torch.dtype) -> tuple[Tiling, ...]:
    if target is None:
        return INTERPRETER
    ladder = MULTIPLY_ADDS if dtype == torch.float32 else TENSOR_CORES
    if target.backend == "hip":  # Its warps are twice as wide, and dropout breaks its pipeliner.
        return tuple(tiles._replace(warps=4, stages=1) for tiles in ladder)
    if ladder is TENSOR_CORES and target.arch < 80:  # Triton uses none.
        return MULTIPLY_ADDS[1:]
    if ladder is TENSOR_CORES and target.arch >= 100:  # Blackwell spills on the second rung.
        return ladder[0], ladder[2], *ladder[2:]
    return ladder
