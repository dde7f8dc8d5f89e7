"""The cells that have kernels: all that the code around the kernels knows of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

State = tuple[Tensor, ...]  # h, then whatever else is carried


class Cell(NamedTuple):
    name: str  # of its op and of PyTorch's, and of its arithmetic in triton/cell.py
    kind: int  # `CellKind` in csrc/cpu/cells.h
    gates: int
    has_c: bool  # whether its state is `(h, c)`, and not h alone
    # The next state, from the input's share of the gates, the state's share, and the state.
    step: Callable[[Tensor, Tensor, State], State]
    adds_shares: (
        bool  # whether it reads only the sum of the two, so that their biases can be joined
    )
    holding: tuple[int, ...]  # the sign of each gate that makes the state stand still
    in_onednn: bool  # whether that library runs PyTorch's layer on a CPU

    def stock_layer(self, *arguments: Any) -> Any:
        return getattr(torch, self.name)(*arguments)

    def stock_step(self, *arguments: Any) -> Any:
        return getattr(torch, f"{self.name}_cell")(*arguments)


def _lstm(projected: Tensor, recurrent: Tensor, state: State) -> State:
    i, f, g, o = (projected + recurrent).chunk(4, 1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _gru(projected: Tensor, recurrent: Tensor, state: State) -> State:
    (x_r, x_z, x_n), (h_r, h_z, h_n) = projected.chunk(3, 1), recurrent.chunk(3, 1)
    r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
    return ((1 - z) * (x_n + r * h_n).tanh() + z * state[0],)


LSTM = Cell(
    "lstm",
    0,
    gates=4,
    has_c=True,
    step=_lstm,
    adds_shares=True,
    holding=(-1, 1, 0, 0),
    in_onednn=True,
)
GRU = Cell(
    "gru", 1, gates=3, has_c=False, step=_gru, adds_shares=False, holding=(0, 1, 0), in_onednn=False
)


def as_state(tensors: Any) -> Any:
    """A state as modules take and give it: `(h, c)`, or a lone h."""
    return tuple(tensors) if len(tensors) > 1 else tensors[0]


def tensors_of(state: Any) -> Any:
    return (state,) if isinstance(state, Tensor) else state
