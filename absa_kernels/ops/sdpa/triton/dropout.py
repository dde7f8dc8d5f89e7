"""Dropout of the weights, with the bits of `reference.kept`. No mask is stored."""

import triton
import triton.language as tl

from absa_kernels.ops.sdpa.triton import rows
from absa_kernels.ops.sdpa.triton.arguments import Call, value_of
from absa_kernels.ops.sdpa.triton.tiles import Tile, by_key, by_query


@triton.jit
def dropped(x: Call, tile: Tile, values: tl.tensor) -> tl.tensor:
    """Zero where a weight is dropped. The caller applies `keep_scale`, to something smaller."""
    if x.seed is not None:
        row = _hashed(rows.flat(tile.queries, value_of(x.heads)), x.seed)
        column = _hashed(tile.keys.index, x.seed + 1)
        level = _mixed(by_query(x, row) ^ by_key(x, column)) >> 8
        values = tl.where(level.to(tl.int32) >= value_of(x.threshold), values, 0.0)
    return values


@triton.jit
def _hashed(index: tl.tensor, seed: tl.tensor) -> tl.tensor:
    bits = index.to(tl.uint32) + tl.load(seed).to(tl.uint32)
    bits = _mixed(bits ^ bits >> 16)
    return bits ^ bits >> 16


@triton.jit
def _mixed(bits: tl.tensor) -> tl.tensor:
    bits *= 0x85EBCA6B
    return (bits ^ bits >> 13) * 0xC2B2AE35
