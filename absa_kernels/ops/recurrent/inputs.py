"""The arguments of one recurrent layer, and the buffers of its recurrence."""

from typing import NamedTuple

from torch import Tensor

from absa_kernels.layout.spans import Spans
from absa_kernels.ops.recurrent.cell import GRU, LSTM, Cell


class Inputs(NamedTuple):
    """G is the cell's number of gates. A GRU has no c0 or weight_hr.

    A 2-D input without lengths is one step of B sentences, and its states have no `dirs`.
    """

    input: Tensor  # [B, L, I] or [N, I]; without weight_ih it is the gates, and I is dirs·G·H
    weight_hh: Tensor  # [G·H, H]
    weight_hr: Tensor | None = None  # [dirs, P, H]: nn.LSTM's proj_size, which makes h P wide
    weight_ih: Tensor | None = None  # [G·H, I]
    bias_ih: Tensor | None = None  # [G·H]
    bias_hh: Tensor | None = None
    weight_ih_reverse: Tensor | None = None  # apart, since joining them would copy them
    bias_ih_reverse: Tensor | None = None
    bias_hh_reverse: Tensor | None = None
    weight_hh_reverse: Tensor | None = None
    h0: Tensor | None = None  # [dirs, B, H]; None, with c0, means zeros
    c0: Tensor | None = None
    lengths: Tensor | None = None  # [B]
    resets: Tensor | None = None  # bool, one for each token: the state is zeroed before it
    time_major: bool = False  # whether padded tokens are [L, B]
    max_length: int | None = None

    @property
    def cell(self) -> Cell:
        raise NotImplementedError  # each op has a subclass that says

    def is_step(self) -> bool:
        return self.lengths is None and self.input.dim() == 2

    def token_shape(self) -> tuple[int, ...]:
        """`[B, L]` or `[N]`, however the input lies."""
        shape = self.input.shape
        if self.time_major:
            return shape[1], shape[0]
        return (shape[0], 1) if self.is_step() else shape[:-1]

    def tokens(self) -> Spans:
        return Spans.of(self.token_shape(), self.lengths, self.max_length)

    def directions(self) -> int:
        return 1 if self.weight_hh_reverse is None else 2

    def hidden(self) -> int:
        return (self.weight_hh if self.weight_hr is None else self.weight_hr).shape[-1]

    def output_shape(self) -> tuple[int, ...]:
        return *self.input.shape[:-1], self.directions() * self.weight_hh.shape[1]

    def state_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Those of h and c."""
        sentences = self.tokens().sentences
        rows = (sentences,) if self.is_step() else (self.directions(), sentences)
        return (*rows, self.weight_hh.shape[1]), (*rows, self.hidden())

    def initial_state(self) -> list[Tensor]:
        """h, and any c, with zeros for one that is not given."""
        given = list(zip((self.h0, self.c0), self.state_shapes(), strict=True))
        given = given if self.cell.has_c else given[:1]
        return [self.input.new_zeros(shape) if state is None else state for state, shape in given]


class LSTMInputs(Inputs):
    cell = LSTM


class GRUInputs(Inputs):
    cell = GRU


class Forward(NamedTuple):
    """What a GPU's recurrence is given. Gates are in PyTorch's order: i, f, g, o or r, z, n."""

    tokens: Spans
    resets: Tensor | None  # [R]
    gates: Tensor  # [R, dirs·G·H]: the input's product, with no bias; anything on padding
    weight_hh: Tensor  # [G·H, H]
    weight_hh_reverse: Tensor | None
    bias_ih: Tensor | None  # [G·H]
    bias_ih_reverse: Tensor | None
    bias_hh: Tensor | None
    bias_hh_reverse: Tensor | None
    h0: Tensor | None  # [dirs, B, H]
    c0: Tensor | None  # a GRU's is its h0
    # To fill:
    output: Tensor  # [R, dirs·H]; zero on padding
    h_n: Tensor  # [dirs, B, H]
    c_n: Tensor | None  # None for a GRU
    # To fill on real rows if a backward will follow, and otherwise None. Both are float32.
    activations: Tensor | None  # [R, dirs·4H]: the gates after σ and tanh; may be `gates` itself
    cells: Tensor | None  # [R, dirs·H]; a GRU's is its h
    time_major: bool = False  # whether token t of sentence b is row t·B + b, whatever `tokens` says


class Backward(NamedTuple):
    """What its backward is given. A gradient of None is zero."""

    tokens: Spans
    resets: Tensor | None
    weight_hh: Tensor
    weight_hh_reverse: Tensor | None
    h0: Tensor | None
    c0: Tensor | None
    activations: Tensor
    cells: Tensor
    d_output: Tensor | None  # [R, dirs·H]; anything on padding
    d_h_n: Tensor | None
    d_c_n: Tensor | None
    input: Tensor | None  # [R, width]; anything on padding. None, with real_input, if not needed
    width: int
    # To fill:
    d_gates: Tensor  # [R, dirs·G·H]; zero on padding
    d_recurrent: Tensor | None  # likewise, of the state's term in each gate, if that differs
    previous: Tensor  # [R, dirs·H]: the h that each step started from; zero on padding
    d_h0: Tensor | None  # None, with d_c0, if neither is wanted
    d_c0: Tensor | None  # None for a GRU
    real_input: Tensor | None  # [R, width]: the input, with zeros on padding
    d_bias_ih: Tensor | None  # [G·H]; each of the four is None unless it is wanted
    d_bias_ih_reverse: Tensor | None
    d_bias_hh: Tensor | None
    d_bias_hh_reverse: Tensor | None
    time_major: bool = False
