"""A pretrained transformer as an encoder: ragged states, one for each word."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.data.datasets import ranges, starts_of
from absa.data.pretrained import Pretrained, Window
from absa.errors import InputError
from absa.models.layers import Dropout, Part, beside
from absa.settings import Settings
from absa_kernels import convert

# These kinds take their positions and their mask from the caller, so windows can share a row.
_PACKED = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta")
_FLOAT32 = ("deberta",)  # these kinds' own code fails under autocast
_ROW = 48  # subwords in a packed row, at least, so that rows can be filled evenly
_SUBWORDS = 4096  # in one call of the transformer, at most
_REMEMBERED = 1 << 26  # floats

_memory: ContextVar["_Memory | None"] = ContextVar("memory", default=None)


class _Memory(dict[Window, Tensor]):
    """The states of the windows that were read last."""

    room = _REMEMBERED

    def keep(self, window: Window, states: Tensor) -> None:
        self[window] = states.clone()  # a view would keep its whole batch alive
        self.room -= states.numel()
        while self.room < 0:
            self.room += self.pop(next(iter(self))).numel()


@contextmanager
def remembering() -> Iterator[None]:
    """In this block one model, which must not change, reuses the states of windows it has read."""
    token = _memory.set(_Memory() if (outer := _memory.get()) is None else outer)
    try:
        yield
    finally:
        _memory.reset(token)


class TransformerEncoder(Part):
    """A word's state is the mean of its subwords' last states.

    The table of subwords never learns: few of its rows occur in a small corpus, and updating them
    all would take longer than the rest of a step.
    """

    is_pretrained = True
    # If set, it replaces the subwords' vectors `[R, L, D]`. It also gets their windows `[R, L]`.
    alter: Callable[[Tensor, Tensor], Tensor] | None = None

    def __init__(
        self,
        pretrained: Pretrained | None,
        dropout: float,
        encoder_rate: float,
        frozen_layers: int,
        mixed_precision: bool,
    ) -> None:
        super().__init__()
        assert pretrained is not None
        self.transformer: Any = convert(pretrained.network())
        self.width = pretrained.width
        self.dropout = Dropout(dropout)
        self.learns = encoder_rate > 0
        self.mixed_precision = mixed_precision and pretrained.config["model_type"] not in _FLOAT32
        self._freeze(frozen_layers)
        self.train()

    def train(self, mode: bool = True) -> "TransformerEncoder":
        super().train(mode)
        self.transformer.train(mode and self.learns)
        return self

    def learning_rate(self, settings: Settings) -> float:
        return settings.encoder_rate

    def unchanging(self) -> list[Tensor]:
        frozen = [weight for weight in self.parameters() if not weight.requires_grad]
        return [*frozen, *self.buffers()]

    def forward(self, *batches: Batch) -> list[Tensor]:
        """The states `[N, width]` of each batch. A window that occurs twice is encoded once."""
        readings = [row for batch in batches for row in batch.subwords or ()]
        windows = sorted({window for row in readings for window in row.windows}, key=_by_length)
        states = self._states(windows)
        starts = dict(zip(windows, accumulate(map(len, windows), initial=0), strict=False))
        subwords = np.concatenate(
            [np.array([starts[w] for w in row.windows])[row.window] + row.place for row in readings]
        )
        firsts = starts_of(np.concatenate([row.counts for row in readings]))
        words = F.embedding_bag(beside(subwords, states), states, beside(firsts, states))
        return list(self.dropout(words).split([len(batch.words) for batch in batches]))

    def _freeze(self, count: int) -> None:
        network, depth = self.transformer, self.transformer.config.num_hidden_layers
        stacks = (m for m in network.modules() if isinstance(m, nn.ModuleList) and len(m) == depth)
        layers = list(next(stacks, ()))
        if count > len(layers):
            raise InputError(f"frozen_layers is {count}, but the encoder has {len(layers)} layers")
        unused = getattr(network, "pooler", None)
        table = getattr(network, "embeddings", None) or network.get_input_embeddings()
        for part in [table, unused, *layers[:count]] if self.learns else [network]:
            if part is not None:
                part.requires_grad_(False)

    def _states(self, windows: list[Window]) -> Tensor:
        """`[subwords, width]`, window after window."""
        memory = None if self.training else _memory.get()
        if memory is None:
            return self._encode(windows)
        new = [window for window in windows if window not in memory]
        states = self._encode(new).split(list(map(len, new))) if new else ()
        found = dict(zip(new, states, strict=True))
        result = torch.cat([found[w] if w in found else memory[w] for w in windows])
        for window, own in found.items():
            memory.keep(window, own)
        return result

    def _encode(self, windows: list[Window]) -> Tensor:
        """The same, for windows in order of length."""
        packs, device = self.transformer.config.model_type in _PACKED, self.transformer.device
        ends = accumulate(map(len, windows))
        # Where each window needs a row, only those within a factor of √2 in length go together.
        keys = {
            w: (end // _SUBWORDS, 0 if packs else (len(w) ** 2).bit_length())
            for w, end in zip(windows, ends, strict=True)
        }
        lower = self.training and self.mixed_precision and has_bfloat16(device)
        with torch.autocast(device.type, torch.bfloat16) if lower else nullcontext():
            states = [self._run(list(own), packs) for _, own in groupby(windows, keys.get)]
        return torch.cat(states).to(self.transformer.dtype)

    def _run(self, windows: list[Window], packs: bool) -> Tensor:
        network, lengths = self.transformer, np.array(list(map(len, windows)))
        if packs:
            shape, starts = pack(lengths.tolist())
        else:
            shape, starts = (len(windows), lengths.max()), np.arange(len(windows)) * lengths.max()
        slots, table = ranges(starts, lengths), network.get_input_embeddings().weight

        def grid(values: np.ndarray, padding: int) -> Tensor:
            filled = np.full(shape, padding)
            filled.flat[slots] = values
            return beside(filled, table)

        ids = grid(np.concatenate(windows), getattr(network.config, "pad_token_id", None) or 0)
        owners = grid(np.repeat(np.arange(len(windows)), lengths), -1)
        inputs = {"attention_mask": (owners >= 0).long()}
        if packs:
            first = getattr(network.embeddings, "padding_idx", -1) + 1  # RoBERTa starts at 2
            apart = owners[:, None, :, None] != owners[:, None, None, :]
            inputs["attention_mask"] = table.new_zeros(apart.shape).masked_fill_(apart, -torch.inf)
            inputs["position_ids"] = grid(ranges(np.zeros_like(lengths), lengths), 0) + first
        if self.alter:
            inputs["inputs_embeds"] = self.alter(network.get_input_embeddings()(ids), owners)
        else:
            inputs["input_ids"] = ids
        states = network(**inputs, return_dict=True).last_hidden_state
        return states.flatten(0, 1).index_select(0, beside(slots, table))


def pack(lengths: Sequence[int]) -> tuple[tuple[int, int], np.ndarray]:
    """A grid that holds these lengths with little padding, and the flat place where each starts."""
    filled = [(0, row) for row in range(max(sum(lengths) // max(*lengths, _ROW), 1))]
    places = np.empty((len(lengths), 2), np.int64)
    for index in np.argsort(lengths)[::-1]:  # the longest first, each into the emptiest row
        places[index] = column, row = filled[0]
        heapq.heapreplace(filled, (column + lengths[index], row))
    width = -(-max(filled)[0] // 4) * 4  # oneDNN compiles a product for each shape that it meets
    return (len(filled), width), places @ [1, width]


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies in bfloat16 itself. Emulating that is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(features.get("avx512_bf16"))


def _by_length(window: Window) -> tuple[int, Window]:
    return len(window), window
