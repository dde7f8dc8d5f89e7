"""Layers that only predict, and take word ids in place of the vectors that they would project."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from absa_kernels import FrozenLinear, FrozenRecurrence, lstm_recurrence

_TABLE_FLOATS = 1 << 23  # 32 MiB, which is 7,000 words at the paper's size


class _Cache(threading.local):
    def __init__(self, width: int) -> None:
        self.table = torch.empty(0, width, dtype=torch.float32, device="cpu")
        self.rows = np.empty(0, np.int64)  # of each word in the table, or -1
        self.used = 0


class WordTable(nn.Module):
    """`layer(words(ids))`, worked out once for each word and thread. A full table is emptied."""

    def __init__(self, words: nn.Module, layer: FrozenLinear) -> None:
        super().__init__()
        self.words, self.layer = words, layer
        self._cache = _Cache(len(layer.weight))

    def forward(self, ids: Tensor) -> Tensor:
        table, rows = self.locate(ids)
        return table.index_select(0, rows)

    def locate(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The table, and the row that each id has in it until this thread's next call."""
        words, cache = ids.numpy(), self._cache
        if (more := words.max() + 1 - len(cache.rows)) > 0:
            cache.rows = np.append(cache.rows, np.full(more, -1))
        new = np.unique(words[cache.rows[words] < 0])
        if cache.used + len(new) > len(cache.table):
            new, width = np.unique(words), cache.table.shape[1]
            cache.rows[:], cache.used = -1, 0
            if len(new) > len(cache.table):
                cache.table = cache.table.new_empty(max(_TABLE_FLOATS // width, len(new)), width)
        if len(new):
            first, cache.used = cache.used, cache.used + len(new)
            cache.table[first : cache.used] = self.layer(self.words(torch.from_numpy(new)))
            cache.rows[new] = np.arange(first, cache.used)
        return cache.table, torch.from_numpy(cache.rows[words])


class WordLSTM(nn.Module):
    """`lstm(words(ids))` for one layer. With one direction, it leaves out the final state."""

    def __init__(self, words: nn.Module, lstm: Any, dtype: torch.dtype) -> None:
        super().__init__()
        weight_ih, weight_hh, bias_ih, bias_hh = map(
            torch.stack, zip(*lstm.all_weights, strict=True)
        )
        projection = FrozenLinear(weight_ih.flatten(0, 1), (bias_ih + bias_hh).flatten(), dtype)
        self.gates = WordTable(words, projection)
        self.weight_hh = weight_hh.detach()
        self.recurrence = None if lstm.bidirectional else FrozenRecurrence(weight_hh[0], dtype)

    def forward(self, ids: Tensor, lengths: Tensor, max_length: int) -> tuple[Tensor, Any]:
        if self.recurrence:
            return self.recurrence(*self.gates.locate(ids), lengths), None
        gates = self.gates(ids).unflatten(1, (2, -1))
        return lstm_recurrence(gates, self.weight_hh, lengths=lengths, max_length=max_length)
