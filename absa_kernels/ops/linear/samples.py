"""Sample calls of `linear`. A variant's widths are O and I."""

from typing import ClassVar

import torch

from absa_kernels.core import samples
from absa_kernels.core.samples import Random, Variant
from absa_kernels.ops.linear.inputs import Inputs


class Samples(samples.Samples[Inputs]):
    named: ClassVar = {"Linear 300 to 100": Variant("bias", widths=(100, 300))}
    dtypes = (torch.float32,)

    def variant(self, x: Inputs) -> Variant:
        return Variant.of(x, widths=tuple(x.weight.shape))

    def make(self, variant: Variant, random: Random) -> Inputs:
        columns, width = variant.widths
        input, weight = random.normal(3, 23, width), random.normal(columns, width, fan_in=width)
        return Inputs(input, weight, **random.optional(bias=random.normal(columns)))
