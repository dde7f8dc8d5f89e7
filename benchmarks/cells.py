"""Eight kinds of cell from the literature, written so that TorchScript takes them too."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Tensors = list[Tensor]
Results = tuple[Tensors, Tensors]  # the outputs and the state


class Loop(nn.Module):
    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, input: Tensor, state: Tensors, context: Tensors) -> Results:
        steps: list[Tensors] = []
        for x in input.unbind():
            outputs, state = self.cell(x, state, context)
            steps.append(outputs)
        return [torch.stack([each[i] for each in steps]) for i in range(len(steps[0]))], state


class Cell(nn.Module):
    states: ClassVar[int] = 1

    def context(self, batch: int, hidden: int) -> Tensors:
        return []


class PlainLSTM(Cell):
    states = 2

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ih, self.hh = nn.Linear(width, 4 * hidden), nn.Linear(hidden, 4 * hidden)

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        i, f, g, o = (self.ih(x) + self.hh(state[0])).chunk(4, 1)
        c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return [h], [h, c]


class NormalisedLSTM(Cell):
    states = 2

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ih, self.hh = (nn.Linear(n, 4 * hidden, bias=False) for n in (width, hidden))
        self.ih_norm, self.hh_norm, self.c_norm = (nn.LayerNorm(n * hidden) for n in (4, 4, 1))

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        i, f, g, o = (self.ih_norm(self.ih(x)) + self.hh_norm(self.hh(state[0]))).chunk(4, 1)
        c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.c_norm(c).tanh()
        return [h], [h, c]


class MaskedLSTM(Cell):
    states = 2

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(width, hidden)

    def context(self, batch: int, hidden: int) -> Tensors:
        return [(torch.rand(batch, hidden) < 0.75) / 0.75]

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        h, c = self.lstm(x, (context[0] * state[0], state[1]))
        return [h], [h, c]


class JoinedGRU(Cell):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.both, self.norm = nn.Linear(width + hidden, 3 * hidden, False), nn.RMSNorm(3 * hidden)

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        r, n, z = self.norm(self.both(torch.cat([x, state[0]], 1))).chunk(3, 1)
        z = (z - 1).sigmoid()
        h = (1 - z) * state[0] + z * (r.sigmoid() * n).tanh()
        return [h], [h]


class OriginalGRU(Cell):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ih = nn.Linear(width, 3 * hidden)
        self.gates, self.new = (nn.Linear(hidden, n * hidden, bias=False) for n in (2, 1))

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        h = state[0]
        gates, new = self.ih(x).split([2 * h.shape[1], h.shape[1]], 1)
        r, z = (gates + self.gates(h)).sigmoid().chunk(2, 1)
        h = (new + self.new(r * h)).tanh().lerp(h, z)
        return [h], [h]


class ScalarLSTM(Cell):
    states = 4

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ih = nn.Linear(width, 4 * hidden)
        self.heads = nn.Parameter(torch.randn(4, hidden // 4, hidden) / hidden)

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        h, c, normaliser, shift = state
        mixed = torch.einsum("bnd,nde->bne", h.unflatten(1, (4, -1)), self.heads).flatten(1)
        i, f, g, o = (self.ih(x) + mixed).chunk(4, 1)
        f = shift + F.logsigmoid(f)
        shift = f.maximum(i)
        keep, take = (f - shift).exp(), (i - shift).exp()
        c, normaliser = keep * c + take * g.tanh(), keep * normaliser + take
        h = o.sigmoid() * c / normaliser.clamp(min=1.0)
        return [h], [h, c, normaliser, shift]


class ZonedGRU(Cell):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRUCell(width, hidden)

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        old, new = state[0], self.gru(x, state[0])
        if self.training:
            kept = torch.full_like(old, 0.1).bernoulli()
            h = kept * old + (1 - kept) * new
        else:
            h = 0.1 * old + 0.9 * new
        return [h], [h]


class StaticGateLSTM(Cell):
    states = 2

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ih, self.hh = nn.Linear(width, 3 * hidden), nn.Linear(hidden, 3 * hidden, bias=False)
        self.static = nn.Linear(27, hidden)

    def context(self, batch: int, hidden: int) -> Tensors:
        return [torch.randn(batch, 27)]

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        f, g, o = (self.ih(x) + self.hh(state[0])).chunk(3, 1)
        c = f.sigmoid() * state[1] + self.static(context[0]).sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return [h], [h, c]


class BahdanauGRU(Cell):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(hidden, n, bias=False) for n in (hidden, hidden, 1))
        self.gru = nn.GRUCell(width + hidden, hidden)

    def context(self, batch: int, hidden: int) -> Tensors:
        return [
            torch.randn(batch, 30, hidden),
            torch.arange(30) >= torch.randint(10, 31, (batch, 1)),
        ]

    def forward(self, x: Tensor, state: Tensors, context: Tensors) -> Results:
        memory, padding = context
        scores = self.v((self.q(state[0]).unsqueeze(1) + self.k(memory)).tanh()).squeeze(2)
        weights = scores.masked_fill(padding, -float("inf")).softmax(1)
        read = weights.unsqueeze(1).bmm(memory).squeeze(1)
        h = self.gru(torch.cat([x, read], 1), state[0])
        return [h, weights], [h]


Size = tuple[int, int, int, int]  # batch, length, input width and hidden units

CELLS: dict[str, tuple[type[Cell], Size]] = {
    "LayerNorm LSTM": (NormalisedLSTM, (32, 100, 64, 128)),
    "LSTM with recurrent dropout": (MaskedLSTM, (32, 40, 200, 200)),
    "GRU with one product and RMSNorm": (JoinedGRU, (16, 64, 256, 512)),
    "GRU that resets first": (OriginalGRU, (1, 200, 80, 256)),
    "sLSTM with four heads": (ScalarLSTM, (16, 128, 128, 128)),
    "GRU with zoneout": (ZonedGRU, (64, 200, 16, 32)),
    "Entity-aware LSTM": (StaticGateLSTM, (64, 365, 5, 64)),
    "Bahdanau decoder": (BahdanauGRU, (32, 20, 128, 128)),
}
