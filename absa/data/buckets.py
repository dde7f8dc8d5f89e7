"""Batches padded to a few fixed shapes, as a CUDA graph needs them.

Padding is zero, and -1 for labels. Padded tokens lie after the last sentence, where ragged ops
never read. A padded aspect is the first category of the first sentence, and has no label.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa.data.batches import Batch

Sizes = tuple[int, ...]  # every dimension of a batch's tensors, then its bounds on lengths

_COVERED = 0.98  # the share of batches that fit the smallest size of a dimension
_GROWTH = 1.5
_ALIGNMENT = 16  # bytes. Triton compiles a kernel anew for a pointer with less


def _tensors(batch: Batch) -> dict[str, Tensor]:
    own = {name: value for name, value in vars(batch).items() if isinstance(value, Tensor)}
    return own | {f"indices.{name}": value for name, value in batch.indices.items()}


def _bounds(batch: Batch) -> dict[str, int]:
    return {name: value for name, value in vars(batch).items() if isinstance(value, int)}


def sizes_of(batch: Batch) -> Sizes:
    dimensions = [n for tensor in _tensors(batch).values() for n in tensor.shape]
    return *dimensions, *_bounds(batch).values()


class Buckets:
    """Rounds a batch's sizes up, all by the same number of steps, so that few shapes come out.

    A size that all the `samples` share stays exact. So does the number of rows, then, and that of
    categories, which padding would change the meaning of.
    """

    def __init__(self, samples: Sequence[Batch]) -> None:
        sizes = np.array([sizes_of(batch) for batch in samples])
        self._varies = (sizes != sizes[0]).any(0)
        self._lowest = np.quantile(sizes, _COVERED, axis=0, method="higher").clip(min=1)

    def round_up(self, sizes: Sizes) -> Sizes:
        bucket = self._lowest
        while (self._varies & (bucket < sizes)).any():
            bucket = np.ceil(bucket * _GROWTH).astype(int)
        return tuple(np.where(self._varies, bucket, sizes).tolist())


class StaticBatch:
    """A `batch` of fixed sizes on a device, whose tensors are views of one block of memory."""

    def __init__(self, like: Batch, sizes: Sizes, device: torch.device) -> None:
        remaining, end = iter(sizes), 0
        self._places: dict[str, tuple[slice, Any, list[int]]] = {}
        for name, tensor in _tensors(like).items():
            shape = [next(remaining) for _ in tensor.shape]
            size = math.prod(shape) * tensor.itemsize
            self._places[name] = slice(end, end + size), tensor.numpy().dtype, shape
            end += -(-size // _ALIGNMENT) * _ALIGNMENT
        self._memory = torch.empty(end, dtype=torch.uint8, device=device)

        fields: dict[str, Any] = {name: next(remaining) for name in _bounds(like)}
        indices = fields["indices"] = {}
        for name, tensor in _tensors(like).items():
            place, _, shape = self._places[name]
            view = self._memory[place].view(tensor.dtype).view(shape)
            (indices if name.startswith("indices.") else fields)[name.rpartition(".")[2]] = view
        for name, value in vars(like).items():
            if isinstance(value, np.ndarray):  # the host's copies, which no `load` can renew
                fields[name] = np.full_like(value, -1)
        self.batch = replace(like, **fields)

    def load(self, batch: Batch) -> None:
        """Pads `batch` and sends it, in one copy that the host does not wait for."""
        # Each batch gets pinned memory of its own, which PyTorch reuses once the copy is done.
        staged = torch.empty(len(self._memory), dtype=torch.uint8, pin_memory=self._memory.is_cuda)
        memory = staged.numpy()
        memory.fill(0)
        for name, tensor in _tensors(batch).items():
            place, dtype, shape = self._places[name]
            padded = memory[place].view(dtype).reshape(shape)
            if name == "labels":
                padded.fill(-1)
            padded[tuple(map(slice, tensor.shape))] = tensor.numpy()
        self._memory.copy_(staged, non_blocking=True)
