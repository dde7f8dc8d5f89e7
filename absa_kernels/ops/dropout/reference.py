"""Dropout's mask in stock PyTorch. It is a hash of each element's position, under two keys."""

from typing import NamedTuple

import torch
from torch import Tensor

LEVELS = 1 << 24  # the values of the hash


class Mask(NamedTuple):
    key: int
    second_key: int
    dropped: int  # an element is kept if its hash is at least this
    scale: float

    @staticmethod
    def draw(p: float) -> "Mask":
        """From PyTorch's generator."""
        key, second_key = torch.randint(-(2**31), 2**31, (2,), device="cpu").tolist()
        dropped = min(round(p * LEVELS), LEVELS - 1)
        return Mask(key, second_key, dropped, LEVELS / (LEVELS - dropped))


def hashed(positions: Tensor, mask: Mask) -> Tensor:
    """Three rounds of multiplying and folding, in int32 that wraps around."""
    x = (positions + mask.key) * (0x9E3779B1 - 2**32)
    x = ((x ^ (x >> 16 & 0xFFFF)) + mask.second_key) * (0x85EBCA6B - 2**32)
    x = (x ^ (x >> 13 & 0x7FFFF)) * (0xC2B2AE35 - 2**32)
    return x >> 8 & (LEVELS - 1)


def drop(input: Tensor, mask: Mask) -> Tensor:
    positions = torch.arange(input.numel(), dtype=torch.int32, device="cpu").view(input.shape)
    return input * ((hashed(positions, mask) >= mask.dropped).to(input.dtype) * mask.scale)
