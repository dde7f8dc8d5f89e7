"""Sample calls of the LSTM. A variant's widths are the directions and H."""

from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.recurrent.inputs import Inputs

_LENGTHS = (4, 0, 2, 1, 3, 2) * 3


class Samples(samples.Samples[Inputs]):
    named: ClassVar = {
        "LSTM 2×50, padded": Variant("h0 c0 lengths", False, (2, 50)),
        "LSTM 300, ragged": Variant("weight_ih bias_ih bias_hh lengths", True, (1, 300)),
    }

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, x.input.dim() == 2, (x.directions(), x.hidden()))

    def make(self, variant: Variant, random: Random) -> Inputs:
        directions, hidden = variant.widths
        state = directions, len(_LENGTHS), hidden
        width = 8 if random.has("weight_ih") else directions * 4 * hidden
        optional = {"h0": random.normal(*state), "c0": random.normal(*state)}
        for end in "", "_reverse":
            optional["weight_ih" + end] = random.normal(4 * hidden, 8, fan_in=8)
            optional["bias_ih" + end], optional["bias_hh" + end] = random.normal(2, 4 * hidden)
        recurrent = random.normal(directions, 4 * hidden, hidden, fan_in=hidden)
        return Inputs(
            input=random.normal(*random.tokens(_LENGTHS), width),
            weight_hh=recurrent[0],
            weight_hh_reverse=recurrent[1] if directions == 2 else None,
            **random.optional(lengths=torch.tensor(_LENGTHS, device="cpu"), **optional),
        )
