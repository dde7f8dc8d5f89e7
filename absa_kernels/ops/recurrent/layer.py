"""One layer as PyTorch's matrix products around a back end's recurrence.

The products run over the padding too, since counting the real rows would make a GPU's host wait.
Both directions share each product where they can, since a launch takes longer than most of them.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.layout.spans import lacks_padding, send
from absa_kernels.ops.recurrent.inputs import Backward, Forward, Inputs

_BIASES = "bias_ih", "bias_ih_reverse", "bias_hh", "bias_hh_reverse"


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        self.directions, self.hidden = x.directions(), x.hidden()
        tokens, width = x.tokens(), self.directions * self.hidden
        self.cell = x.cell
        self.output = x.output_shape()
        self.state = self.directions, tokens.sentences, self.hidden
        self.gates, self.cells = (tokens.rows, x.cell.gates * width), (tokens.rows, width)
        self.activations, self.bias = (tokens.rows, 4 * width), (x.cell.gates * self.hidden,)

    @classmethod
    def faster(cls, x: Inputs, training: bool) -> str | None:
        """PyTorch has a fused kernel of its own for a single step."""
        return "torch" if x.is_step() else None

    @abstractmethod
    def recur(self, x: Forward) -> None: ...

    @abstractmethod
    def recur_backward(self, x: Backward) -> None: ...

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        x, gates = _with_lengths_beside(x), x.input
        if x.weight_ih is not None:
            weight = _joined(x.weight_ih, x.weight_ih_reverse)
            gates = torch.nn.functional.linear(gates.flatten(0, -2), weight)
        output, h_n = empty(self.output, gates), empty(self.state, gates)
        c_n = empty(self.state, gates) if self.cell.has_c else None
        activations = cells = None
        if keep:
            fits = x.weight_ih is not None and self.gates == self.activations
            reusable = fits and gates.dtype == torch.float32
            activations = gates if reusable else empty(self.activations, gates, torch.float32)
            cells = empty(self.cells, gates, torch.float32)

        biases = x.bias_ih, x.bias_ih_reverse, x.bias_hh, x.bias_hh_reverse
        given = x.tokens(), x.resets, gates, x.weight_hh, x.weight_hh_reverse, *biases
        self.recur(Forward(*given, *self._initial(x), output, h_n, c_n, activations, cells))
        results = (output, h_n, c_n) if self.cell.has_c else (output, h_n)
        return (*results, activations, cells) if keep else results

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        padded, x = not lacks_padding(x.input.shape[:-1], x.lengths), _with_lengths_beside(x)
        d_gates, previous = empty(self.gates, x.input), empty(self.cells, x.input)
        d_recurrent = None if self.cell.adds_shares else empty(self.gates, x.input)
        d_h0 = d_c0 = None
        if "h0" in wanted or "c0" in wanted:
            d_h0 = empty(self.state, x.input)
            d_c0 = empty(self.state, x.input) if self.cell.has_c else None
        given = x.tokens(), x.resets, x.weight_hh, x.weight_hh_reverse, *self._initial(x), *saved
        incoming = grads if self.cell.has_c else (*grads, None)
        projection = "weight_ih" in wanted or "weight_ih_reverse" in wanted
        input = x.input if projection and padded else None
        real_input = None if input is None else empty(input.shape, input)
        d_biases = [empty(self.bias, x.input) if name in wanted else None for name in _BIASES]
        outgoing = d_gates, d_recurrent, previous, d_h0, d_c0, real_input, *d_biases
        self.recur_backward(Backward(*given, *incoming, input, x.input.shape[-1], *outgoing))

        found: dict[str, Any] = dict(zip(_BIASES, d_biases, strict=True), h0=d_h0, c0=d_c0)
        pieces = (
            ("weight_hh", "weight_hh_reverse"),
            self._each((d_gates if d_recurrent is None else d_recurrent).T, 0),
            self._each(previous, 1),
        )
        for name, own, state in zip(*pieces, strict=False):
            if name in wanted:
                found[name] = torch.mm(own, state)
        if x.weight_ih is None:
            return found | {"input": d_gates.view(x.input.shape)}

        if "input" in wanted:
            weight = _joined(x.weight_ih, x.weight_ih_reverse)
            found["input"] = d_gates.view(*self.output[:-1], self.gates[1]) @ weight
        if projection:
            rows = x.input if real_input is None else real_input
            each = self._each(torch.mm(d_gates.T, rows.flatten(0, -2)), 0)
            found.update(zip(("weight_ih", "weight_ih_reverse"), each, strict=False))
        return found

    def _initial(self, x: Inputs) -> tuple[Tensor | None, Tensor | None]:
        return x.h0, x.c0 if self.cell.has_c else x.h0

    def _each(self, joined: Tensor, dim: int) -> Sequence[Tensor]:
        """Each direction's part. Autograd knows it for no view, so users may change it in place."""
        return joined.unsafe_chunk(2, dim) if self.directions == 2 else (joined,)


def _with_lengths_beside(x: Inputs) -> Inputs:
    """The op leaves lengths on the CPU, in case cuDNN runs it."""
    if x.lengths is None or x.lengths.is_cuda or x.input.is_cpu:
        return x
    return x._replace(lengths=send(x.lengths, x.input.device))


def _joined(forward: Any, reverse: Tensor | None) -> Any:
    return forward if reverse is None else torch.cat([forward, reverse])
