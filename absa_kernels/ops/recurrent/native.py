"""An LSTM layer on the CPU, always in float32, through csrc/cpu/lstm.h.

The projection skips padding, and so the workspace that goes with it has rows for real tokens only.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import native
from absa_kernels.backends.arguments import Gradients
from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors, empty, empty_gradients
from absa_kernels.core.precision import widen, widened
from absa_kernels.layout.spans import Extents
from absa_kernels.ops.recurrent.inputs import Inputs

_UNUSED = "weight_hr max_length"


class Sizes(NamedTuple):
    tokens: Extents
    directions: int
    hidden: int
    width: int


@native.kernel("LstmForward", unused=_UNUSED)
def absa_lstm_forward(
    sizes: Sizes,
    x: Inputs,
    output: Tensor,
    h_n: Tensor,
    c_n: Tensor,
    activations: Tensor | None,
    cells: Tensor | None,
) -> None: ...


@native.kernel("LstmBackward", unused=f"{_UNUSED} bias_ih bias_ih_reverse bias_hh bias_hh_reverse")
def absa_lstm_backward(
    sizes: Sizes,
    x: Inputs,
    activations: Tensor,
    cells: Tensor,
    d_output: Tensor | None,
    d_h_n: Tensor | None,
    d_c_n: Tensor | None,
    found: Gradients,
) -> None: ...


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        tokens = x.tokens()
        directions, hidden = x.directions(), x.hidden()
        self.rows, self.width = tokens.rows, directions * hidden
        self.output = x.output_shape()
        self.state = directions, tokens.sentences, hidden
        self.sizes = Sizes(tokens.extents(), directions, hidden, x.input.shape[-1])

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        input = x.input
        if input.dtype != torch.float32:
            outputs = self.forward(widened(x), keep)
            return *(output.to(input.dtype) for output in outputs[:3]), *outputs[3:]

        results = empty(self.output, input), empty(self.state, input), empty(self.state, input)
        if not keep:
            absa_lstm_forward(self.sizes, x, *results, None, None)
            return results
        rows = self.rows if x.weight_ih is None or x.lengths is None else sum(x.lengths.tolist())
        workspace = empty((rows, 4 * self.width), input), empty((rows, self.width), input)
        absa_lstm_forward(self.sizes, x, *results, *workspace)
        return *results, *workspace

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        if x.input.dtype != torch.float32:
            found = self.backward(widened(x), saved, [widen(grad) for grad in grads], wanted)
            return {name: found[name].to(x.input.dtype) for name in wanted}

        if "h0" in wanted or "c0" in wanted:
            wanted = [*{*wanted, "h0", "c0"}]
        found = empty_gradients(x, wanted)
        (activations, cells), (d_output, d_h_n, d_c_n) = saved, grads
        absa_lstm_backward(self.sizes, x, activations, cells, d_output, d_h_n, d_c_n, found)
        return found
