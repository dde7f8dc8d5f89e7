"""Sample calls of the recurrent ops. A variant's widths are the directions, H and any P."""

from typing import Any, ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.recurrent.inputs import GRUInputs, Inputs, LSTMInputs

_BRIEF = (4, 0, 2, 1, 3, 2) * 3
_TIME_MAJOR = (1,)  # as the options of a variant
_PROJECTED = "weight_ih weight_ih_reverse bias_ih bias_ih_reverse bias_hh bias_hh_reverse"

# Every step of a wide CUDA layer passes states between blocks, where a race may show only now
# and then. So a long sample has as many steps as its float64 reference can take in about a second.
_FEWEST_STEPS, _MOST_STEPS, _MULTIPLIES = 12, 48, 2**30


class Samples(samples.Samples[Inputs]):
    inputs: ClassVar[Any] = LSTMInputs
    widest: ClassVar = 2560  # more than the CUDA kernels take, whose paths depend on the width
    named: ClassVar = {
        "LSTM 2×50, padded": Variant("h0 c0 lengths", False, (2, 50)),
        "LSTM 300, ragged": Variant("weight_ih bias_ih bias_hh lengths", True, (1, 300)),
        "LSTM 2×40→9, resets": Variant(f"{_PROJECTED} weight_hr h0 c0 resets", False, (2, 40, 9)),
        "LSTM 2×300, 48 steps": Variant("h0 c0 lengths", False, (2, 300), sentences=20),
        "LSTM 2×200, resets, 48 steps": Variant(
            "h0 c0 lengths resets", False, (2, 200), sentences=20
        ),
        "LSTM 2×96, time-major": Variant(f"{_PROJECTED} lengths", False, (2, 96), _TIME_MAJOR),
        "LSTM 2×128, 160 sentences": Variant(
            f"{_PROJECTED} lengths", True, (2, 128), sentences=160
        ),
    }

    def variant(self, x: Inputs) -> Variant:
        widths = x.directions(), x.hidden(), x.weight_hh.shape[1]
        ragged, options = x.tokens().stride is None, _TIME_MAJOR if x.time_major else ()
        return Variant.of(x, ragged, widths[: 2 + (x.weight_hr is not None)], options)

    def make(self, variant: Variant, random: Random) -> Inputs:
        directions, hidden, out = variant.widths[0], variant.widths[1], variant.widths[-1]
        rows = self.inputs.cell.gates * hidden
        lengths = _lengths(variant.sentences, directions * rows * out)
        state, tokens = (directions, len(lengths)), random.tokens(lengths)
        if time_major := variant.options == _TIME_MAJOR:
            tokens = tokens[::-1]
        width = 8 if random.has("weight_ih") else directions * rows
        optional = {
            "h0": random.normal(*state, out),
            "c0": random.normal(*state, hidden),
            "weight_hr": random.normal(directions, out, hidden, fan_in=hidden),
            "lengths": torch.tensor(lengths, device="cpu"),
            "resets": ~random.flags(*tokens),
        }
        for end in "", "_reverse":
            optional["weight_ih" + end] = random.normal(rows, 8, fan_in=8)
            optional["bias_ih" + end], optional["bias_hh" + end] = random.normal(2, rows)
        recurrent = random.normal(directions, rows, out, fan_in=out)
        return self.inputs(
            input=random.normal(*tokens, width),
            weight_hh=recurrent[0],
            weight_hh_reverse=recurrent[1] if directions == 2 else None,
            time_major=time_major,
            **random.optional(**optional),
        )


class GRUSamples(Samples):
    inputs = GRUInputs
    named: ClassVar = {
        "GRU 2×50, padded": Variant(f"{_PROJECTED} h0 lengths", False, (2, 50)),
        "GRU 300, ragged, resets": Variant("weight_ih lengths resets", True, (1, 300)),
        "GRU 2×256, 48 steps": Variant(f"{_PROJECTED} h0 lengths", False, (2, 256), sentences=20),
        "GRU 200, time-major, resets": Variant(
            "weight_ih bias_ih bias_hh h0 resets", False, (1, 200), _TIME_MAJOR, sentences=40
        ),
    }


def _lengths(sentences: int, weights: int) -> tuple[int, ...]:
    """Uneven and unsorted. The first is the longest, and a long sample has an empty one too."""
    if not sentences:
        return _BRIEF
    steps = min(max(_MULTIPLIES // (sentences * weights), _FEWEST_STEPS), _MOST_STEPS)
    return tuple(steps - (7 * n % 19) * steps // 18 for n in range(sentences))
