"""The checked arguments of `linear`, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor


class Inputs(NamedTuple):
    input: Tensor  # [..., I], and not empty
    weight: Tensor  # [O, I], likewise
    bias: Tensor | None  # [O]

    def output_shape(self) -> tuple[int, ...]:
        return *self.input.shape[:-1], self.weight.shape[0]
