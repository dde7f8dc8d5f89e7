"""An LSTM layer on the CPU, always in float32. The structures mirror csrc/cpu/lstm.h.

The projection skips padding, and so the workspace that goes with it has rows for real tokens only.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.library import SPANS, addresses, extents, structure
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty, empty_gradients
from absa_kernels.core.precision import widen
from absa_kernels.ops.recurrent.inputs import Inputs

_WEIGHTS = "input", "weight_ih", "weight_ih_reverse", "weight_hh", "weight_hh_reverse"
_BIASES = "bias_ih", "bias_ih_reverse", "bias_hh", "bias_hh_reverse"
_DIFFERENTIABLE = *_WEIGHTS, *_BIASES, "h0", "c0"

_LAYER = f"""{SPANS} directions hidden width threads
    *{" *".join(_WEIGHTS)} *h0 *c0 *activations *cells"""
_forward = structure(f"{_LAYER} *{' *'.join(_BIASES)} *output *h_n *c_n")
_backward = structure(f"{_LAYER} *d_output *d_h_n *d_c_n *d_{' *d_'.join(_DIFFERENTIABLE)}")


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        tokens = x.tokens()
        directions, hidden = x.directions(), x.hidden()
        self.rows, self.width = tokens.rows, directions * hidden
        self.output = x.output_shape()
        self.state = directions, tokens.sentences, hidden
        self.sizes = *extents(tokens), directions, hidden, x.input.shape[-1]

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        input = x.input
        if input.dtype != torch.float32:
            outputs = self.forward(_widened(x), keep)
            return *(output.to(input.dtype) for output in outputs[:3]), *outputs[3:]

        results = empty(self.output, input), empty(self.state, input), empty(self.state, input)
        workspace: tuple[Tensor, ...] = ()
        if keep:
            padded = x.weight_ih is None or x.lengths is None
            rows = self.rows if padded else sum(x.lengths.tolist())  # type: ignore[union-attr]
            workspace = empty((rows, 4 * self.width), input), empty((rows, self.width), input)

        biases = x.bias_ih, x.bias_ih_reverse, x.bias_hh, x.bias_hh_reverse
        fields = self._fields(x, *(workspace or (None, None)), *biases, *results)
        native.run("absa_lstm_forward", _forward(*fields))
        return *results, *workspace

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        if x.input.dtype != torch.float32:
            found = self.backward(_widened(x), saved, [widen(grad) for grad in grads], wanted)
            return {name: found[name].to(x.input.dtype) for name in wanted}

        if "h0" in wanted or "c0" in wanted:
            wanted = [*{*wanted, "h0", "c0"}]
        found = empty_gradients(x, wanted)
        fields = self._fields(x, *saved, *grads, *map(found.get, _DIFFERENTIABLE))
        native.run("absa_lstm_backward", _backward(*fields))
        return found

    def _fields(self, x: Inputs, *rest: Tensor | None) -> tuple[int, ...]:
        weights = x.input, x.weight_ih, x.weight_ih_reverse, x.weight_hh, x.weight_hh_reverse
        lengths, *pointers = addresses(x.lengths, *weights, x.h0, x.c0, *rest)
        return lengths, *self.sizes, torch.get_num_threads(), *pointers


def _widened(x: Inputs) -> Inputs:
    return Inputs._make(widen(item) if isinstance(item, Tensor) else item for item in x)
