"""The recurrent ops: one layer of an LSTM or a GRU, in both directions."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from absa_kernels.core.op import Op
from absa_kernels.core.plan import Plan, Tensors, empty
from absa_kernels.layout.checks import ArgumentValueError, expect, expect_floats
from absa_kernels.layout.spans import check_lengths, longest_of, with_placed_lengths
from absa_kernels.ops.recurrent import batch_first, cudnn, reference
from absa_kernels.ops.recurrent.inputs import GRUInputs, Inputs, LSTMInputs


class RecurrentOp(Op[Inputs]):
    """Its results are the output, h_n and, for an LSTM, c_n."""

    differentiable, workspace = 12, 2
    added = "resets", "time_major"

    def check(self, x: Inputs) -> Inputs:
        input = x.input
        expect_floats("weight_hh", x.weight_hh, {2: f"[{x.cell.gates}H, H]"})
        expect("input", input, input.shape, x.weight_hh)
        if x.time_major and input.dim() != 3:
            raise ArgumentValueError(f"time-major input must be [L, B, I], not {list(input.shape)}")
        rows, out = x.cell.gates * x.hidden(), x.weight_hh.shape[1]
        shapes: list[tuple[int, ...]] = [(rows, out), (x.directions(), out, x.hidden())]
        shapes += [(rows, input.shape[-1]), (rows,), (rows,)] * 2
        shapes += [(rows, out), *x.state_shapes()]
        for name, tensor, shape in zip(x._fields[1:], x[1:], shapes, strict=False):
            expect(name, tensor, shape, input)  # type: ignore[arg-type]
        if x.weight_ih is None:
            expect("input", input, (*input.shape[:-1], x.directions() * rows), input)
        elif x.directions() == 2 and x.weight_ih_reverse is None:
            raise ArgumentValueError("weight_ih_reverse must be given with weight_hh_reverse")
        expect("resets", x.resets, input.shape[:-1], input, torch.bool)
        return x

    def unsupported_reason(self, x: Inputs) -> str | None:
        if not (x.input.shape[-1] and x.weight_hh.shape[1]):
            return "its weights are empty"
        return "its projection widens h" if x.weight_hh.shape[1] > x.hidden() else None

    def signature(self, x: Inputs) -> Hashable:
        return self.describe(x), x.time_major

    def check_values(self, x: Inputs) -> Inputs:
        if x.lengths is None and x.max_length is None:
            return x
        if x.input.is_cuda and x.lengths is not None and x.lengths.is_cpu:
            # cuDNN wants them there. They are sent once the call is known to run on kernels.
            longest = check_lengths("lengths", x.lengths, x.token_shape(), x.max_length)
            return tuple.__new__(type(x), (*x[:-1], longest))
        x = with_placed_lengths(x, x.token_shape())
        if x.max_length is None and x.lengths is not None and x.input.dim() == 2:
            return x._replace(max_length=longest_of(x.lengths))  # the steps, which N overstates
        return x

    def needs_host(self, x: Inputs) -> bool:
        ragged = x.input.dim() == 2 and x.lengths is not None
        return (ragged and x.max_length is None and not x.input.is_cpu) or super().needs_host(x)

    def reference(self, x: Inputs) -> Sequence[Tensor]:
        return batch_first.call(reference.layer, x)

    def stock(self, x: Inputs) -> Sequence[Tensor]:
        return cudnn.call(self, x) if x.input.is_cuda else self.reference(x)

    def autotune_key(self, x: Inputs) -> Hashable:
        return cudnn.kind(self, x) if x.input.is_cuda else None

    def plan(self, backend: str, x: Inputs) -> Plan[Inputs]:
        if backend in ("native", "torch") or not x.is_step():
            return super().plan(backend, x)
        return batch_first.Plan(super().plan(backend, batch_first.inputs(x)))

    def allocate(self, x: Inputs, keep: bool) -> Tensors:
        kept, directions, hidden = x.tokens().rows if keep else 0, x.directions(), x.hidden()
        projected = 0 if x.weight_hr is None else x.weight_hr.shape[1]
        results = (x.output_shape(), *x.state_shapes())[: self.results]
        return (
            *[empty(shape, x.input) for shape in results],
            empty((kept, directions * 4 * hidden), x.input, torch.float32),
            empty((kept, directions * (hidden + projected)), x.input, torch.float32),
        )


class LSTMOp(RecurrentOp):
    name, results, saved = "lstm", 3, slice(3, 5)


class GRUOp(RecurrentOp):
    name, prefix, results, saved = "gru", "GRU", 2, slice(2, 4)

    def check(self, x: Inputs) -> Inputs:
        if x.c0 is not None or x.weight_hr is not None or x.weight_ih is None:
            raise ArgumentValueError("a GRU takes weight_ih, and neither c0 nor weight_hr")
        return super().check(x)


lstm_op, gru_op = LSTMOp(LSTMInputs), GRUOp(GRUInputs)
