"""Pieces that several models share."""

import threading
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.datasets import ranges, starts_of
from absa.data.schema import UNKNOWN
from absa_kernels import linear


class WordVectors(nn.Module):
    """Word embeddings whose first `trained` rows learn, in `tables` copies; the rest are frozen.

    The optimiser thus skips the rows that only prediction needs. `sparse` gives sparse gradients.
    """

    frozen: Tensor

    def __init__(self, vectors: Tensor, trained: int, tables: int = 1) -> None:
        super().__init__()
        self.sparse = False
        self.trained = trained
        self.width = vectors.shape[1]
        self.tables = nn.ParameterList(vectors[:trained].clone() for _ in range(tables) if trained)
        # Both tables start with the unknown word's zeros, so each adds zero for the other's ids.
        self.register_buffer("frozen", torch.cat([vectors[:1], vectors[max(trained, 1) :]]))

    def forward(self, ids: Tensor, table: int = 0) -> Tensor:
        if not self.trained:
            return F.embedding(ids, self.frozen)
        if self.sparse and int(ids.max()) < self.trained:  # as in every training batch
            return F.embedding(ids, self.tables[table], padding_idx=UNKNOWN, sparse=True)
        own = ids.masked_fill(ids >= self.trained, UNKNOWN)
        vectors = F.embedding(own, self.tables[table], padding_idx=UNKNOWN, sparse=self.sparse)
        return vectors.add_(F.embedding((ids - (self.trained - 1)).clamp_(min=0), self.frozen))


class Dropout(nn.Dropout):
    """`nn.Dropout` with cheap masks on the CPU: 16 random bits an element, seeded from torch."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and input.is_cpu) or torch.compiler.is_compiling():
            return super().forward(input)
        kept = max(round((1 - self.p) * 2**16), 1)
        bits = _random_bits(input.numel()).reshape(input.shape)
        mask = np.multiply(bits <= kept - 1, np.float32(2**16 / kept), dtype=np.float32)
        return input * torch.from_numpy(mask).to(input.dtype)


class _Generator(threading.local):
    def __init__(self) -> None:
        self.bits = np.random.SFC64(0)
        self.state: Any = self.bits.state


_generator = _Generator()


def _random_bits(count: int) -> np.ndarray:
    """`count` of uint16. Giving a generator a random state costs a tenth of seeding a new one."""
    _generator.state["state"]["state"][:] = torch.randint(2**63 - 1, (4,), device="cpu").tolist()
    _generator.bits.state = _generator.state
    return _generator.bits.random_raw(count // 4 + 1).view(np.uint16)[:count]


def is_hooked(layer: nn.Module) -> bool:
    """Whether something hooks or replaces the layer's call, as probes, pruning and adapters do."""
    hooks = nn.modules.module
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or "forward" in layer.__dict__
    )


def can_fuse(layer: nn.Module) -> bool:
    """Whether a kernel may read a linear layer's weights instead of calling the layer."""
    return type(layer) is nn.Linear and not is_hooked(layer)


def fast_linear(layer: Any, x: Tensor) -> Tensor:
    """`layer(x)` on `absa_kernels.linear`, for a product that is large enough to gain by it."""
    return linear(x, layer.weight, layer.bias) if can_fuse(layer) else layer(x)


def initialise(model: nn.Module, bound: float, *, zero_biases: bool = False) -> None:
    """Draw everything but the word vectors from U(±bound)."""
    for name, parameter in model.named_parameters():
        if zero_biases and "bias" in name:
            nn.init.zeros_(parameter)
        elif not name.startswith("words."):
            nn.init.uniform_(parameter, -bound, bound)


def to_device_of(values: np.ndarray, other: Tensor) -> Tensor:
    """Indices worked out on the host, on the device of `other`."""
    return torch.from_numpy(values).to(other.device, non_blocking=other.is_cuda)


def windows(x: Tensor, lengths: np.ndarray, width: int, shortest: int) -> tuple[Tensor, np.ndarray]:
    """Each sentence's windows of `width` tokens, [W, width · D], and how many each sentence has.

    A linear layer on them is a convolution that never leaves a sentence. One with fewer than
    `shortest` tokens is first filled up with zeros.
    """
    counts = np.maximum(lengths, shortest) - width + 1
    starts = starts_of(lengths)
    tokens = ranges(starts, counts)[:, None] + np.arange(width)
    tokens[tokens >= np.repeat(starts + lengths, counts)[:, None]] = len(x)
    gathered = F.pad(x, (0, 0, 0, 1)).index_select(0, to_device_of(tokens.ravel(), x))
    return gathered.view(len(tokens), -1), counts
