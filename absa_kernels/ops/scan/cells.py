"""The cells that come with the package. They are plain PyTorch, which `Recurrent` fuses."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa_kernels.backends.internals import tree_flatten
from absa_kernels.layout.checks import Lengths, as_number, expect_floats
from absa_kernels.ops.scan.loop import step
from absa_kernels.ops.scan.module import Recurrent

Pair = tuple[Tensor, Tensor]


class LayerNormLSTMCell(nn.Module):
    """An LSTM's step, with layer normalisation of both products and of the cell state.

    Args:
        input_size: I, the number of input features.
        hidden_size: H, the number of hidden units.

    Example:
        >>> zeros = torch.zeros(3, 5)
        >>> output, (h, c) = LayerNormLSTMCell(8, 5)(torch.randn(3, 8), (zeros, zeros))
        >>> output is h
        True
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_size, 4 * hidden_size, bias=False)
        self.recurrent = nn.Linear(hidden_size, 4 * hidden_size, bias=False)
        self.input_norm = nn.LayerNorm(4 * hidden_size)
        self.recurrent_norm = nn.LayerNorm(4 * hidden_size, bias=False)
        self.cell_norm = nn.LayerNorm(hidden_size)

    def forward(self, x: Tensor, state: Pair) -> tuple[Tensor, Pair]:
        h, c = state
        gates = self.input_norm(self.input(x)) + self.recurrent_norm(self.recurrent(h))
        i, f, g, o = gates.chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.cell_norm(c).tanh()
        return h, (h, c)


class Zoneout(nn.Module):
    """A cell whose units each keep their last value with probability `p`, at every step.

    In `eval()` mode each keeps that share of it.

    Args:
        cell: any cell that `Recurrent` takes.
        p: the probability.

    Example:
        >>> layer = Recurrent(Zoneout(torch.nn.GRUCell(8, 5), 0.1))
        >>> output, h = layer(torch.randn(20, 3, 8), torch.zeros(3, 5))
    """

    def __init__(self, cell: nn.Module, p: float) -> None:
        super().__init__()
        self.cell, self.p = cell, as_number("p", p, 0, 1)

    def forward(self, x: Any, state: Any, *context: Any) -> tuple[Any, Any]:
        output, new = step(self.cell, x, state, *context)
        if not self.p:
            return output, new
        (olds, _), (news, structure) = tree_flatten(state), tree_flatten(new)
        mixed = [
            torch.where(torch.rand_like(a) < self.p, a, b) if self.training else b.lerp(a, self.p)
            for a, b in zip(olds, news, strict=True)
        ]
        output = next((y for y, b in zip(mixed, news, strict=True) if b is output), output)
        return output, structure.unflatten(mixed)


class RecurrentDropout(nn.Module):
    """A cell that reads its hidden state through one dropout mask for each whole sequence.

    The hidden state is the first tensor of the state. The mask is the first of the context. A cell
    that also carries that tensor over, as a GRU does, would carry the mask's scale with it, and is
    better served by `Zoneout`.

    Args:
        cell: any cell that `Recurrent` takes.
        p: the probability that a unit is dropped.

    Example:
        >>> cell, zeros = RecurrentDropout(torch.nn.LSTMCell(8, 5), 0.25), torch.zeros(3, 5)
        >>> output, state = Recurrent(cell)(torch.randn(20, 3, 8), (zeros, zeros), cell.mask(zeros))
    """

    def __init__(self, cell: nn.Module, p: float) -> None:
        super().__init__()
        self.cell, self.p = cell, as_number("p", p, 0, 1)

    def mask(self, like: Tensor) -> Tensor:
        """A new one for a hidden state of this shape, which in `eval()` mode is all ones."""
        return F.dropout(torch.ones_like(like), self.p, self.training)

    def forward(self, x: Any, state: Any, mask: Tensor, *context: Any) -> tuple[Any, Any]:
        (h, *rest), structure = tree_flatten(state)
        return step(self.cell, x, structure.unflatten([h * mask, *rest]), *context)


class LayerNormLSTM(Recurrent):
    """One layer of `LayerNormLSTMCell`, in one direction.

    Args:
        input_size: I, the number of input features.
        hidden_size: H, the number of hidden units.
        batch_first: as for `Recurrent`.
        reverse: as for `Recurrent`.
        recurrent_dropout: the `p` of `RecurrentDropout`.
        zoneout: the `p` of `Zoneout`.

    Example:
        >>> lstm = LayerNormLSTM(8, 5, recurrent_dropout=0.25)
        >>> output, (h, c) = lstm(torch.randn(20, 3, 8), lengths=[20, 4, 11])
        >>> output.shape, h.shape
        (torch.Size([20, 3, 5]), torch.Size([3, 5]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        batch_first: bool = False,
        reverse: bool = False,
        *,
        recurrent_dropout: float = 0.0,
        zoneout: float = 0.0,
    ) -> None:
        # Both are always there, so that a `state_dict` fits whatever the rates are.
        cell = RecurrentDropout(LayerNormLSTMCell(input_size, hidden_size), recurrent_dropout)
        super().__init__(Zoneout(cell, zoneout), batch_first, reverse)
        self.input_size, self.hidden_size = input_size, hidden_size

    def forward(  # type: ignore[override]
        self,
        input: Tensor,
        state: Pair | None = None,
        *,
        lengths: Lengths | None = None,
        resets: Tensor | None = None,
    ) -> tuple[Tensor, Pair]:
        """As `Recurrent.forward`. The state is `(h, c)`, each `[B, H]`, and zeros by default."""
        expect_floats("input", input, {3: "[B, L, I]" if self.batch_first else "[L, B, I]"})
        zeros = input.new_zeros(input.shape[not self.batch_first], self.hidden_size)
        mask = self.get_submodule("cell.cell").mask(zeros)  # type: ignore[operator]
        state = (zeros, zeros) if state is None else state
        return super().forward(input, state, mask, lengths=lengths, resets=resets)
