"""The LSTM op: one layer. A back end that has only the recurrence builds on `layer.Plan`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Tensors, empty
from absa_kernels.layout.checks import expect, expect_floats
from absa_kernels.layout.spans import longest_of, with_placed_lengths
from absa_kernels.ops.recurrent import reference
from absa_kernels.ops.recurrent.inputs import Inputs


class LSTMOp(Op[Inputs]):
    name = "lstm"
    differentiable, results, workspace, saved = 12, 3, 2, slice(3, 5)

    def check(self, x: Inputs) -> Inputs:
        input = x.input
        expect_floats("weight_hh", x.weight_hh, {2: "[4H, H]"})
        expect("input", input, input.shape, x.weight_hh)
        directions, hidden = x.directions(), x.hidden()
        out = hidden if x.weight_hr is None else x.weight_hh.shape[1]
        recurrent, state = (4 * hidden, out), (directions, x.tokens().sentences)
        shapes: list[tuple[int, ...]] = [recurrent, (directions, out, hidden)]
        shapes += [(4 * hidden, input.shape[-1]), (4 * hidden,), (4 * hidden,)] * 2
        shapes += [recurrent, (*state, out), (*state, hidden)]
        for name, tensor, shape in zip(x._fields[1:], x[1:], shapes, strict=False):
            expect(name, tensor, shape, input)  # type: ignore[arg-type]
        return x

    def check_values(self, x: Inputs) -> Inputs:
        x = with_placed_lengths(x, x.input.shape[:-1])
        if x.max_length is None and x.lengths is not None and x.input.dim() == 2:
            return x._replace(max_length=longest_of(x.lengths))  # the steps, which N overstates
        return x

    def needs_host(self, x: Inputs) -> bool:
        reads_back = x.input.dim() == 2 and x.max_length is None and not x.input.is_cpu
        return reads_back or super().needs_host(x)

    def refusal(self, x: Inputs) -> str | None:
        return None if x.weight_hr is None else "proj_size runs only on 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return reference.lstm(x)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        directions, (width, out) = x.directions(), x.weight_hh.shape
        tokens = x.tokens()
        kept = tokens.rows if keep else 0
        return (
            empty(x.output_shape(), x.input),
            empty((directions, tokens.sentences, out), x.input),
            empty((directions, tokens.sentences, width // 4), x.input),
            empty((kept, directions * width), x.input, torch.float32),
            empty((kept, directions * width // 4), x.input, torch.float32),
        )


lstm_op = LSTMOp(Inputs)
