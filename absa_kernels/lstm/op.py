"""The LSTM op: one layer. A back end that has only the recurrence builds on `layer.Plan`."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from absa_kernels.lstm import reference
from absa_kernels.lstm.inputs import Inputs
from absa_kernels.op import Op
from absa_kernels.plan import Tensors, empty
from absa_kernels.spans import longest_of, settled


class LSTMOp(Op[Inputs]):
    name = "lstm"
    backends = ("native", "triton", "cuda")
    differentiable, results, workspace, saved = 11, 3, 2, slice(3, 5)

    def check(self, x: Inputs) -> Inputs:
        return x  # its two callers have, under the names that their users know

    def signature(self, x: Inputs) -> Hashable:
        input, sentences = x.input, x.lengths is not None and x.lengths.shape
        absent = x.weight_hr is None, x.weight_ih is None, x.bias_ih is None, x.h0 is None
        return input.shape, input.dtype, input.device, x.weight_hh.shape, sentences, absent

    def settle(self, x: Inputs) -> Inputs:
        x = settled(x, x.input.shape[:-1])
        if x.max_length is None and x.lengths is not None and x.input.dim() == 2:
            return x._replace(max_length=longest_of(x.lengths))  # the steps, which N overstates
        return x

    def refusal(self, x: Inputs) -> str | None:
        return None if x.weight_hr is None else "proj_size runs only on 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return reference.lstm(x)

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        directions, width, out = x.weight_hh.shape
        tokens = x.tokens()
        kept = tokens.rows if keep else 0
        return (
            empty((*x.input.shape[:-1], directions * out), x.input),
            empty((directions, tokens.sentences, out), x.input),
            empty((directions, tokens.sentences, width // 4), x.input),
            empty((kept, directions * width), x.input, torch.float32),
            empty((kept, directions * width // 4), x.input, torch.float32),
        )


lstm_op = LSTMOp(Inputs)
