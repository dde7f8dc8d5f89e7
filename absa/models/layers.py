"""Layers that several models share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.data.datasets import ranges, starts_of
from absa.data.schema import UNKNOWN, Schema
from absa.settings import Settings
from absa_kernels import dropout, linear


class Part(nn.Module):
    """A layer or a whole network that has a say in how it is trained and frozen."""

    is_pretrained = False  # whether it holds another library's layers

    def learning_rate(self, settings: Settings) -> float | None:
        """That of its weights, if they have one of their own."""
        return None

    def unchanging(self) -> list[Tensor]:
        """The large tensors that training leaves as they are, and that no checkpoint needs."""
        return []

    def freeze(self, dtype: torch.dtype, cut: float) -> None:
        """Takes the form that only predicts, in a copy of the model. `served` describes it."""


def parts_of(model: nn.Module) -> list[Part]:
    """A part comes before those that it holds."""
    return [each for each in model.modules() if isinstance(each, Part)]


class WordVectors(Part):
    """Word embeddings whose first `trained` rows learn, in `tables` copies; the rest are frozen.

    The optimiser thus skips the rows that only prediction needs. `sparse` gives sparse gradients.
    """

    frozen: Tensor
    only_trained = False  # set while every id is a trained row's, which a GPU cannot be asked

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
        if self.only_trained or (self.sparse and int(ids.max()) < self.trained):  # as in training
            return F.embedding(ids, self.tables[table], padding_idx=UNKNOWN, sparse=self.sparse)
        own = ids.masked_fill(ids >= self.trained, UNKNOWN)
        vectors = F.embedding(own, self.tables[table], padding_idx=UNKNOWN, sparse=self.sparse)
        return vectors.add_(F.embedding((ids - (self.trained - 1)).clamp_(min=0), self.frozen))

    def unchanging(self) -> list[Tensor]:
        return [self.frozen]


class Dropout(nn.Dropout):
    """`nn.Dropout` on `absa_kernels.dropout`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


class WordModel(Part):
    """A network that begins with word vectors, and has one rate of dropout throughout."""

    def __init__(
        self, vectors: Tensor, schema: Schema, dropout: float, freeze_vectors: bool, tables: int = 1
    ) -> None:
        super().__init__()
        self.words = WordVectors(vectors, 0 if freeze_vectors else schema.seen, tables)
        self.dropout = Dropout(dropout)

    def embed(self, ids: Tensor, *table: int) -> Tensor:
        """`dropout(words(ids))`, in one pass where the words are frozen and nothing is hooked."""
        words, noise = self.words, self.dropout
        ours = type(words) is WordVectors and type(noise) is Dropout
        if ours and not words.trained and not (is_hooked(words) or is_hooked(noise)):
            return dropout(words.frozen, noise.p, noise.training, ids=ids)
        return noise(words(ids, *table))

    def index(self, batch: Any) -> dict[str, np.ndarray]:
        """What the model gathers by, worked out on the host. Zero pads it, so must do no harm."""
        return {}

    def indexed(self, batch: Batch) -> Batch:
        """The batch with those `indices` on its device."""
        if batch.indices:
            return batch
        indices = {name: beside(each, batch.words) for name, each in self.index(batch).items()}
        return replace(batch, indices=indices) if indices else batch


def beside(values: np.ndarray, other: Tensor) -> Tensor:
    """The values on the device of `other`, with no wait for a GPU."""
    return torch.from_numpy(values).to(other.device, non_blocking=other.is_cuda)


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


def windows(lengths: np.ndarray, widths: Sequence[int]) -> dict[str, np.ndarray]:
    """For each width, the `windows` of tokens `[W, width]`, and each sentence's `counts` of them.

    Tokens count from 1. A sentence that is shorter than the widest is filled up with the token 0.
    """
    found, starts = {}, starts_of(lengths) + 1
    for width in widths:
        counts = np.maximum(lengths, max(widths)) - width + 1
        tokens = ranges(starts, counts)[:, None] + np.arange(width)
        tokens[tokens >= np.repeat(starts + lengths, counts)[:, None]] = 0
        found[f"windows {width}"], found[f"counts {width}"] = tokens, counts
    return found


def convolve(layer: nn.Module, x: Tensor, tokens: Tensor) -> Tensor:
    """A linear layer on the `windows` of `x`, a convolution that never leaves a sentence."""
    rows = rows_of(F.pad(x, (0, 0, 1, 0)), tokens.flatten())
    return fast_linear(layer, rows.view(len(tokens), -1))


def rows_of(x: Tensor, index: Tensor) -> Tensor:
    """`x[index]` for a matrix, with a gradient that adds repeated rows in a fixed order."""
    return x.index_select(0, index) if x.is_cpu else F.embedding(index, x)
