"""Sample calls of the recurrent ops. A variant's widths are the directions, H and any P."""

from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.recurrent.inputs import Inputs

_LENGTHS = (4, 0, 2, 1, 3, 2) * 3


_PROJECTED = "weight_ih weight_ih_reverse bias_ih bias_ih_reverse bias_hh bias_hh_reverse"


class Samples(samples.Samples[Inputs]):
    gates = 4
    named: ClassVar = {
        "LSTM 2×50, padded": Variant("h0 c0 lengths", False, (2, 50)),
        "LSTM 300, ragged": Variant("weight_ih bias_ih bias_hh lengths", True, (1, 300)),
        "LSTM 2×40→9, resets": Variant(f"{_PROJECTED} weight_hr h0 c0 resets", False, (2, 40, 9)),
    }

    def variant(self, x: Inputs) -> Variant:
        widths = x.directions(), x.hidden(), x.weight_hh.shape[1]
        return Variant.of(x, x.tokens().stride is None, widths[: 2 + (x.weight_hr is not None)])

    def make(self, variant: Variant, random: Random) -> Inputs:
        directions, hidden, out = variant.widths[0], variant.widths[1], variant.widths[-1]
        state, rows, tokens = (
            (directions, len(_LENGTHS)),
            self.gates * hidden,
            random.tokens(_LENGTHS),
        )
        width = 8 if random.has("weight_ih") else directions * rows
        optional = {
            "h0": random.normal(*state, out),
            "c0": random.normal(*state, hidden),
            "weight_hr": random.normal(directions, out, hidden, fan_in=hidden),
            "lengths": torch.tensor(_LENGTHS, device="cpu"),
            "resets": ~random.flags(*tokens),
        }
        for end in "", "_reverse":
            optional["weight_ih" + end] = random.normal(rows, 8, fan_in=8)
            optional["bias_ih" + end], optional["bias_hh" + end] = random.normal(2, rows)
        recurrent = random.normal(directions, rows, out, fan_in=out)
        return Inputs(
            input=random.normal(*tokens, width),
            weight_hh=recurrent[0],
            weight_hh_reverse=recurrent[1] if directions == 2 else None,
            **random.optional(**optional),
        )


class GRUSamples(Samples):
    gates = 3
    named: ClassVar = {
        "GRU 2×50, padded": Variant(f"{_PROJECTED} h0 lengths", False, (2, 50)),
        "GRU 300, ragged, resets": Variant("weight_ih lengths resets", True, (1, 300)),
    }
