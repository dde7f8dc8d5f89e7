"""A copy of a model that only predicts, and does less work for it.

It holds packed copies of the weights, so it is made for one call or one command and then dropped.
The model itself is never changed.
"""

import copy
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.errors import InputError
from absa.models.atae import ATAE
from absa.models.blend import attach, blend_of
from absa.models.can import CAN
from absa.models.layers import can_fuse, is_hooked
from absa.models.lstm import MeanLSTM
from absa.models.output import Output
from absa.models.tagging import Tagged
from absa.models.tnet import TNet
from absa.models.transformer import Linear, TransformerEncoder
from absa_kernels import LSTM, FrozenLinear, FrozenRecurrence, freeze, lstm_recurrence

Precision = Literal["float32", "int8"]
PRECISIONS = get_args(Precision)

_TABLE_FLOATS = 1 << 23  # 32 MiB, which is 7,000 words at the paper's size
_WIDE = 1 << 14  # weights; a smaller linear layer gains nothing from being packed


def served(module: nn.Module, precision: Precision, cut: float = 0.0) -> nn.Module:
    """A module that gives the same logits, attention and detection, and no penalty.

    In a row that names no category, it classifies only those whose logit is over `cut`. In float32,
    a model that the user wrote or changed, or that is not on the CPU, is returned as it is.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be {' or '.join(PRECISIONS)}, not {precision!r}")
    weights = list(module.parameters())
    suited = all(w.is_cpu and w.dtype == torch.float32 for w in weights)
    suited = suited and not torch.is_autocast_enabled("cpu")
    if precision == "float32" and not (suited and (is_built_in(module) or _is_on_encoder(module))):
        return module
    if not suited:
        raise InputError(f"{precision} needs a float32 model on the CPU, outside autocast")
    # The copy only replaces layers, so it shares every tensor, even those that pruning derives.
    derived = [x for part in module.modules() for x in vars(part).values() if torch.is_tensor(x)]
    blend = blend_of(module)
    shared = {id(each): each for each in chain(weights, module.buffers(), derived, [blend])}
    twin = copy.deepcopy(module, shared).eval()
    try:
        twin = _frozen(twin, getattr(torch, precision), cut)
    except ValueError as error:  # without the CPU kernels, for one
        raise InputError(str(error)) from None
    if blend:
        attach(twin, blend)
    return twin


def is_built_in(module: nn.Module) -> bool:
    """Whether every part is ours and is called as we wrote it, so that we know what it computes."""
    return all(_is_known(part) and not is_hooked(part) for part in module.modules())


def _is_on_encoder(module: nn.Module) -> bool:
    parts = list(module.modules())
    return any(type(p) is TransformerEncoder for p in parts) and not any(map(is_hooked, parts))


def _is_known(part: nn.Module) -> bool:
    if type(part) is LSTM:
        return part.num_layers == 1 and part.bias and not part.proj_size
    stock = type(part) in (nn.Linear, nn.ModuleList, nn.ParameterList)
    return stock or type(part).__module__.startswith("absa.models.")


def _frozen(model: Any, dtype: torch.dtype, cut: float) -> nn.Module:
    kind = type(model) if is_built_in(model) else None
    # Word ids now pass straight to the layers that would have projected their vectors.
    if kind in (CAN, MeanLSTM):
        model.lstm, model.words = WordLSTM(model.words, model.lstm, dtype), nn.Identity()
    elif kind is TNet:
        body, words, model.words = model.body, model.words, nn.Identity()
        body.sentence, body.term = (WordLSTM(words, x, dtype) for x in (body.sentence, body.term))
    elif kind is Tagged:
        model.lstm = WordLSTM(model.network.words, model.lstm, dtype)
        model.network = _frozen(model.network, dtype, cut)
        vars(model)["read"] = torch.clone
    elif kind is ATAE:
        vars(model)["read"] = AspectLSTM(model, dtype)
    if kind in (CAN, ATAE):
        model.penalty = model.detection_penalty = None
    for parent in list(freeze(model, dtype).modules()):
        for name, layer in parent.named_children():
            plain = can_fuse(layer) or (type(layer) is Linear and not is_hooked(layer))
            if plain and layer.weight.numel() >= _WIDE:
                setattr(parent, name, FrozenLinear(layer.weight, layer.bias, dtype))
    if kind is CAN and model.multi_task:
        model = Finder(model, cut)
    if kind in (CAN, MeanLSTM):
        model._batch_scale = 4  # without gates in memory, `infer` can afford larger batches
    return model.eval()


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


class AspectLSTM:
    """`ATAE.read`, with one row of gates for each pair of a word and a category in the batch."""

    @torch.no_grad()
    def __init__(self, model: ATAE, dtype: torch.dtype) -> None:
        layer = FrozenLinear(model.word_gates.weight, model.word_gates.bias, dtype)
        self.word_gates = WordTable(model.words, layer)
        self.category_gates = model.category_gates(model.categories)
        self.recurrence = FrozenRecurrence(model.weight_hh[0], dtype)

    def __call__(self, ids: Tensor, tokens: Tensor, categories: Tensor, **layout: Any) -> Tensor:
        count = len(self.category_gates)
        pairs, rows = (ids[tokens] * count + categories).unique(return_inverse=True)
        table = self.word_gates(pairs // count)
        table += self.category_gates.index_select(0, pairs % count)
        return self.recurrence(table, rows, layout["lengths"])


class Finder(nn.Module):
    """A multi-task model that detects first. The categories that it then skips get zeros."""

    detects_first = True

    def __init__(self, model: CAN, cut: float) -> None:
        super().__init__()
        self.model, self.cut = model, cut

    def forward(
        self, batch: CategoryBatch, mixed: Callable[[Tensor], Tensor] = torch.clone
    ) -> Output:
        """`mixed` turns the network's detection into a blend's, which then decides."""
        states, named = self.model.encode(batch), batch.mentioned.any(1)
        if named.all():
            return self.model.classify_polarity(states, batch)
        detection, _, _ = self.model.detect(states, batch)
        # A detection that is not a number stays in, so that unusable weights are noticed.
        wanted = named[batch.owners] | ~(
            mixed(detection)[batch.owners, batch.categories] <= self.cut
        )
        owners, ranks = batch.owners[wanted], batch.ranks[wanted]
        mask = torch.zeros_like(batch.aspect_mask)
        mask[owners, ranks] = True
        fewer = replace(
            batch, categories=batch.categories[wanted], owners=owners, ranks=ranks, aspect_mask=mask
        )
        output = self.model.classify_polarity(states, fewer)
        logits = output.logits.new_zeros(len(wanted), output.logits.shape[1])
        logits[wanted] = output.logits
        return Output(logits, output.attention, detection=detection)
