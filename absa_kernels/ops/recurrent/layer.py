"""One layer as PyTorch's matrix products around a back end's recurrence.

The products run over the padding too, since counting the real rows would make a GPU's host wait.
A launch takes longer than most of them. So both directions share each product where they can, and
the recurrence does all the small work: the biases, their gradients, and the zeros on padding.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.layout.spans import Spans, bound
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs

_BIASES = "bias_ih", "bias_ih_reverse", "bias_hh", "bias_hh_reverse"


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.cell, self.directions, self.hidden = x.cell, x.directions(), x.hidden()
        self.extents, self.extent = x.tokens().extents(), x.token_shape()[-1]
        rows, width = self.extents.rows, self.directions * self.hidden
        self.output = x.output_shape()
        self.state = self.directions, self.extents.sentences, self.hidden
        self.gates, self.cells = (rows, x.cell.gates * width), (rows, width)
        self.activations, self.bias = (rows, 4 * width), (x.cell.gates * self.hidden,)
        self.input, self.d_input = (rows, x.input.shape[-1]), x.input.shape
        own_gates = x.weight_ih is not None and x.input.dtype == torch.float32
        self.overwrites_gates = own_gates and self.gates == self.activations

    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        """PyTorch has a fused kernel of its own for a single step."""
        return "torch" if x.is_step() else None

    @abstractmethod
    def recur(self, x: Forward) -> None: ...

    @abstractmethod
    def recur_backward(self, x: Backward) -> None: ...

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        gates = like = x.input
        if x.weight_ih is not None:
            gates = linear(like.view(self.input), _input_weights(x))
        output, h_n = empty(self.output, like), empty(self.state, like)
        c_n = empty(self.state, like) if self.cell.has_c else None
        activations = cells = None
        if keep:
            cells = empty(self.cells, like, torch.float32)
            activations = gates if self.overwrites_gates else empty(self.activations, cells)

        given = self._tokens(x), x.resets, gates, x.weight_hh, x.weight_hh_reverse
        biases = x.bias_ih, x.bias_ih_reverse, x.bias_hh, x.bias_hh_reverse
        filled = output, h_n, c_n, activations, cells
        self.recur(Forward._make((*given, *biases, *self._initial(x), *filled, x.time_major)))
        results = (output, h_n, c_n) if self.cell.has_c else (output, h_n)
        return (*results, activations, cells) if keep else results

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        b = self._backward_buffers(x, saved, grads, wanted)
        self.recur_backward(b)
        d_biases = b.d_bias_ih, b.d_bias_ih_reverse, b.d_bias_hh, b.d_bias_hh_reverse
        found: dict[str, Any] = dict(zip(_BIASES, d_biases, strict=True), h0=b.d_h0, c0=b.d_c0)

        by_gate = b.d_gates.T
        d_recurrent = self._each(by_gate if b.d_recurrent is None else b.d_recurrent.T, 0)
        pieces = ("weight_hh", "weight_hh_reverse"), d_recurrent, self._each(b.previous, 1)
        for name, own, state in zip(*pieces, strict=False):
            if name in wanted:
                found[name] = torch.mm(own, state)
        if x.weight_ih is None:
            return found | {"input": b.d_gates.view(self.d_input)}

        if "input" in wanted:
            found["input"] = b.d_gates.view(*self.output[:-1], self.gates[1]) @ _input_weights(x)
        if _wants_input_weights(wanted):
            rows = x.input.view(self.input) if b.real_input is None else b.real_input
            each = self._each(torch.mm(by_gate, rows), 0)
            found.update(zip(("weight_ih", "weight_ih_reverse"), each, strict=False))
        return found

    def _backward_buffers(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names
    ) -> Backward:
        like, has_c = x.input, self.cell.has_c
        d_gates, previous = empty(self.gates, like), empty(self.cells, like)
        d_recurrent = None if self.cell.adds_shares else empty(self.gates, like)
        d_h0 = d_c0 = input = real_input = None
        if "h0" in wanted or "c0" in wanted:
            d_h0, d_c0 = empty(self.state, like), empty(self.state, like) if has_c else None
        if x.lengths is not None and _wants_input_weights(wanted):  # padding may hold NaN
            input, real_input = like, empty(self.input, like)
        d_biases = [empty(self.bias, like) if name in wanted else None for name in _BIASES]

        given = self._tokens(x), x.resets, x.weight_hh, x.weight_hh_reverse, *self._initial(x)
        incoming = *saved, *(grads if has_c else (*grads, None)), input, self.input[1]
        filled = d_gates, d_recurrent, previous, d_h0, d_c0, real_input, *d_biases
        return Backward._make((*given, *incoming, *filled, x.time_major))

    def _tokens(self, x: Inputs) -> Spans:
        return Spans(x.lengths, *self.extents[:3], bound(self.extent, x.max_length))

    def _initial(self, x: Inputs) -> tuple[Tensor | None, Tensor | None]:
        return x.h0, x.c0 if self.cell.has_c else x.h0

    def _each(self, joined: Tensor, dim: int) -> Sequence[Tensor]:
        """Each direction's part. Autograd knows it for no view, so users may change it in place."""
        return joined.unsafe_chunk(2, dim) if self.directions == 2 else (joined,)


def _input_weights(x: Any) -> Tensor:
    """`[dirs·G·H, I]`."""
    reverse = x.weight_ih_reverse
    return x.weight_ih if reverse is None else torch.cat([x.weight_ih, reverse])


def _wants_input_weights(wanted: Names) -> bool:
    return "weight_ih" in wanted or "weight_ih_reverse" in wanted
