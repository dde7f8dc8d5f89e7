"""Random calls of the `lstm` and `gru` ops, with NaN in all padding, against their reference."""

from dataclasses import dataclass

import torch

from absa_kernels.ops.recurrent.op import gru_op, lstm_op
from tests.kernels.parity import assert_parity, marked, poisoned, rows_of


@dataclass(frozen=True)
class Case:
    gates: int = 3
    lengths: tuple = (3, 0, 5, 1)
    hidden: int = 5
    directions: int = 2
    ragged: bool = False
    spare: int = 1  # rows of padding beyond what the lengths need
    state: bool = True
    bias: bool = True
    resets: bool = False
    projection: int = 0  # an LSTM's proj_size
    projected: bool = False  # whether an LSTM's input is already its gates
    magnitude: float = 1.0

    @property
    def op(self):
        return lstm_op if self.gates == 4 else gru_op


def check(case, run, dtype=torch.float32, device="cpu", draws=1, stock=None):
    """`run(x)` gives the results of `case.op`. So does `stock(x)`, which sets the error bounds."""
    assert_parity([Draw(case, run, seed, stock) for seed in range(draws)], dtype, device)


class Draw:
    def __init__(self, case, run, seed=0, stock=None):
        torch.manual_seed(seed)
        self.case, self.run, self.run_stock = case, run, stock or case.op.reference
        shape, sentences = rows_of(case.lengths, case.ragged, case.spare)
        real, rows = marked(shape, sentences), case.gates * case.hidden
        out, width = case.projection or case.hidden, case.directions * rows if case.projected else 3
        self.resets = torch.rand(shape) < 0.35 if case.resets else None

        self.inputs = {"input": poisoned(case.magnitude * torch.randn(*shape, width), real)}
        for suffix in ("", "_reverse")[: case.directions]:
            self.inputs[f"weight_hh{suffix}"] = torch.randn(rows, out) / out**0.5
            if not case.projected:
                self.inputs[f"weight_ih{suffix}"] = torch.randn(rows, width) / 2
            for name in ("bias_ih", "bias_hh") if case.bias and not case.projected else ():
                self.inputs[name + suffix] = case.magnitude * torch.randn(rows) / 2
        if case.projection:
            self.inputs["weight_hr"] = torch.randn(case.directions, out, case.hidden) / 2

        self.cotangents = {"output": poisoned(torch.randn(*shape, case.directions * out), real)}
        for name, size in [("h", out), ("c", case.hidden)][: case.gates - 2]:
            initial, final = torch.randn(2, case.directions, len(case.lengths), size)
            self.cotangents[f"{name}_n"] = final
            if case.state:
                self.inputs[f"{name}0"] = case.magnitude * initial

    def call(self, **inputs):
        device = inputs["input"].device
        lengths = torch.tensor(self.case.lengths, dtype=torch.int64, device=device)
        resets = None if self.resets is None else self.resets.to(device)
        longest = max(self.case.lengths, default=0)
        return self.case.op.inputs(**inputs, lengths=lengths, resets=resets, max_length=longest)

    def ours(self, **inputs):
        return dict(zip(self.cotangents, self.run(self.call(**inputs)), strict=True))

    def stock(self, **inputs):
        return dict(zip(self.cotangents, self.run_stock(self.call(**inputs)), strict=True))
