"""Sample calls of `highway`. A variant's one width is D."""

from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.highway.inputs import Inputs


class Samples(samples.Samples[Inputs]):
    named: ClassVar = {"Highway 100": Variant("", widths=(100,))}
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, widths=(x.input.shape[1],))

    def make(self, variant: Variant, random: Random) -> Inputs:
        rows, (width,) = 69, variant.widths
        input, shift = random.normal(2, rows, width)
        weight, gate_weight = random.normal(2, width, width, fan_in=width)
        return Inputs(input, weight, shift, gate_weight, random.normal(width), random.normal(rows))
