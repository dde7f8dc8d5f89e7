"""The LSTM op: one layer. A back end that has only the recurrence builds on `layer.Plan`."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from absa_kernels.checks import expect, expect_floats
from absa_kernels.lstm import native, reference
from absa_kernels.lstm.inputs import Inputs
from absa_kernels.op import Op
from absa_kernels.plan import Plan, Tensors, empty
from absa_kernels.spans import longest_of, settled

_HH, _HH_REVERSE = map(Inputs._fields.index, ["weight_hh", "weight_hh_reverse"])


class LSTMOp(Op[Inputs]):
    name = "lstm"
    backends = ("native", "triton", "cuda")
    differentiable, results, workspace, saved = 12, 3, 2, slice(3, 5)

    def check(self, x: Inputs) -> Inputs:
        expect("weight_hh_reverse", x.weight_hh_reverse, x.weight_hh.shape, x.weight_hh)
        x, input = x.stacked(), x.input
        expect_floats("weight_hh", x.weight_hh, {3: "[dirs, 4H, H]"})
        expect("input", input, input.shape, x.weight_hh)
        directions, width, out = x.weight_hh.shape
        if x.weight_ih is not None and directions != 1 + (x.weight_ih_reverse is not None):
            raise ValueError(f"weight_hh has {directions} directions, and weight_ih does not")
        hidden = width // 4
        out = hidden if x.weight_hr is None else out
        state = directions, x.tokens().sentences
        shapes: list[tuple[int, ...]] = [(directions, 4 * hidden, out), (directions, out, hidden)]
        shapes += [(width, input.shape[-1]), (width,), (width,)] * 2
        shapes += [(width, out), (*state, out), (*state, hidden)]
        for name, tensor, shape in zip(x._fields[1:], x[1:], shapes, strict=False):
            expect(name, tensor, shape, input)  # type: ignore[arg-type]
        return x

    def signature(self, x: Inputs) -> Hashable:
        """The same whether `weight_hh` is stacked or not, so that only `check` has to stack it."""
        tensors: Tensors = x[:-1]
        kinds: list[Any] = [t if t is None else (t.shape, t.dtype, t.device) for t in tensors]
        shape, dtype, device = kinds[_HH]
        if len(shape) == 3 and shape[0] in (1, 2) and kinds[_HH_REVERSE] is None:
            kinds[_HH] = shape[1:], dtype, device
            kinds[_HH_REVERSE] = kinds[_HH] if shape[0] == 2 else None
        return tuple(kinds)

    def prepare(
        self, x: Inputs, forced: str | None, binding: bool = False
    ) -> tuple[Inputs, Plan[Inputs]]:
        """Spares `native` the stacking, which takes a tenth of its time for one sentence."""
        ready, plan = super().prepare(x, forced, binding)
        if not isinstance(plan, native.Plan):
            return ready.stacked(), plan
        if ready.weight_hh is not x.weight_hh:  # checkpointing needs every call to save the same
            ready = ready._replace(weight_hh=x.weight_hh, weight_hh_reverse=x.weight_hh_reverse)
        return ready, plan

    def settle(self, x: Inputs) -> Inputs:
        x = settled(x, x.input.shape[:-1])
        if x.max_length is None and x.lengths is not None and x.input.dim() == 2:
            return x._replace(max_length=longest_of(x.lengths))  # the steps, which N overstates
        return x

    def refusal(self, x: Inputs) -> str | None:
        return None if x.weight_hr is None else "proj_size runs only on 'torch'"

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return reference.lstm(x.stacked())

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
