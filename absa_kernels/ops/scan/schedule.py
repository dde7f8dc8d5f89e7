"""How threads share a batch, and how often backward sums the weights' gradients."""

import bisect
import functools
import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends.native import isa
from absa_kernels.ops.scan.program import Program

_TILE_ROWS = 48  # at most
_CHUNK_TOKENS, _CHUNK_FLOATS = 384, 1 << 16  # the least of each between two weight gradients
# Floats, if each tile is to sum the weights' gradients by itself: at all, and on few tokens.
_MOST_COPIED, _CHEAPLY_COPIED = 1 << 22, 1 << 20
_LARGE = 1 << 19  # weights that come from L3 even when they are split
_PARTIAL_FLOATS = 1 << 16  # for each task, over which it spreads its sums
_LEAST_WORK = 2e5  # multiply-adds for each thread, as in csrc/cpu/threads.h
_LEAST_SHARE = 1 << 16  # the weights of a thread that meets the others at every step

Sizes = tuple[int, ...]  # the sequences that take each step


class Tiling(NamedTuple):
    steps: int
    tiles: int
    members: int  # the threads that share the one tile, or 1
    offsets: Tensor
    bounds: Tensor

    @classmethod
    def of(cls, sizes: Sizes, program: Program, weights: int) -> "Tiling":
        batch = sizes[0]
        threads = min(torch.get_num_threads(), 1 + int(program.work * sum(sizes) / _LEAST_WORK))
        members = min(threads, weights // _LEAST_SHARE)
        # A product on few rows waits for its weights, so it is better to split those.
        few = 4 if weights <= _LARGE else 12 if isa() == "avx512" else 8
        if members > 1 and batch < few * members and batch <= _TILE_ROWS:
            return cls(len(sizes), 1, members, *_tiled(sizes, 1))
        offsets, bounds = _tiled(sizes, min(threads * -(-batch // (threads * _TILE_ROWS)), batch))
        return cls(len(sizes), len(bounds) - 1, 1, offsets, bounds)


class Counts(NamedTuple):
    chunk_steps: int
    gradient_count: int = 0
    copies: int = 1
    partials: int = 1
    backwards: bool = False

    @classmethod
    def of_backward(
        cls, sizes: Sizes, tiling: Tiling, weights: int, products: int, chunked: int, summed: int
    ) -> "Counts":
        """Each token leaves `chunked` floats for the `products`, and adds to `summed` others."""
        copied = tiling.tiles * weights
        repaid = copied <= _CHEAPLY_COPIED or sum(sizes) >= tiling.tiles * _CHUNK_TOKENS
        copies = tiling.tiles if repaid and copied <= _MOST_COPIED else 1
        partials = min(len(sizes), 1 + _PARTIAL_FLOATS // (1 + summed))
        rows = max(_CHUNK_TOKENS, _CHUNK_FLOATS // max(chunked, 1))
        chunks = -(-len(sizes) * sizes[0] // (rows * copies)) if products else 1
        return cls(-(-len(sizes) // chunks), products, copies, partials, backwards=True)


@functools.lru_cache(256)
def _tiled(sizes: tuple[int, ...], tiles: int) -> tuple[Tensor, Tensor]:
    """The first token of each step, and the first rank of each of some tiles with equal work."""
    rising = sizes[::-1]
    lengths = (len(sizes) - bisect.bisect_right(rising, rank) for rank in range(sizes[0]))
    before = [0, *itertools.accumulate(lengths)]
    bounds = sorted({bisect.bisect_left(before, before[-1] * i / tiles) for i in range(tiles + 1)})
    tables = [0, *itertools.accumulate(sizes)], bounds
    return torch.tensor(tables[0], device="cpu"), torch.tensor(tables[1], device="cpu")
