"""The calls on which the probe, `check` and the tests run the op."""

from typing import ClassVar

import torch
from absa_kernels.ops.swish.op import Inputs

from absa_kernels.core import samples


class Samples(samples.Samples[Inputs]):
    # A variant is what decides which kernels run.
    named: ClassVar = {"Swish": samples.Variant("")}
    dtypes = (torch.float32,)

    def variant(self, x):
        return samples.Variant.of(x)

    def make(self, variant, random):
        return Inputs(random.normal(100))
