"""`dropout`: PyTorch's takes longer on a CPU than a small model's attention does."""

import functools
import importlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.core import memory
from absa_kernels.layout.checks import as_number, expect_tensor

LEVELS = 1 << 24  # the values of the hash
FEWEST_DROPPED = 1 << 14  # elements; PyTorch draws fewer in less time than our call takes


class Mask(NamedTuple):
    """It is a hash of each element's position, under two keys."""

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


def drop_unfused(input: Tensor, mask: Mask) -> Tensor:
    positions = torch.arange(input.numel(), dtype=torch.int32, device="cpu").view(input.shape)
    return input * ((hashed(positions, mask) >= mask.dropped).to(input.dtype) * mask.scale)


def dropout(
    input: Tensor, p: float = 0.5, training: bool = True, *, ids: Tensor | None = None
) -> Tensor:
    """`torch.nn.functional.dropout`, optionally of the rows that it looks up in a table.

    Eager calls on the CPU take two numbers from PyTorch's generator, and hash each element's
    position with them. So a seed gives the same mask on every back end, but not PyTorch's own mask,
    and backward stores none. Traced calls and other devices go to PyTorch.

    Args:
        input: any shape, or a table `[V, D]` with `ids`.
        p: the probability that an element becomes zero. The others are divided by `1 - p`.
        training: whether to drop anything.
        ids: integers of any shape. The result is that for `embedding(ids, input)`, in one pass if
            the table needs no gradient.

    Returns:
        The shape of `input`, or `[*ids.shape, D]`.

    Raises:
        ValueError: `p` is not between 0 and 1.
        IndexError: an id is out of range.

    Example:
        >>> dropout(torch.ones(3, 50), 0.75, ids=torch.tensor([2, 0])).unique()
        tensor([0., 4.])
    """
    expect_tensor("input", input)
    p = as_number("p", p, 0, 1)
    ours = training and 0 < p < 1 and _is_eager_on_the_cpu(input)
    if ids is not None:
        if ours and _can_look_up(input, ids):
            backends.record("native")
            return _native().drop(input, Mask.draw(p), ids.contiguous())
        input = torch.nn.functional.embedding(ids, input)
    if not ours or input.numel() >= 2**31:
        return torch.nn.functional.dropout(input, p, training)
    if _native().serves(input):
        backends.record("native")
    return _native().differentiable(input, Mask.draw(p))


@functools.cache
def _native() -> Any:
    """Importing it loads the library, which importing the package must not do."""
    return importlib.import_module(f"{__package__}.native")


def _is_eager_on_the_cpu(input: Tensor) -> bool:
    if internals.recording() or internals.transforming() or type(input) not in memory.PLAIN:
        return False
    dense = input.layout == torch.strided and not input.is_nested
    return input.is_cpu and dense and input.is_floating_point()


def _can_look_up(table: Tensor, ids: Tensor) -> bool:
    """What the kernel cannot take is left to `embedding`, which also has the errors."""
    if (table.requires_grad and torch.is_grad_enabled()) or table.dim() != 2:
        return False
    if type(ids) is not Tensor or ids.dtype is not torch.int64 or not ids.is_cpu:
        return False
    if not (_native().serves(table) and table.is_contiguous() and memory.all_plain((ids,))):
        return False
    lowest, highest = ids.aminmax()
    return int(lowest) >= 0 and int(highest) < len(table) and ids.numel() * table.shape[1] < 2**31
