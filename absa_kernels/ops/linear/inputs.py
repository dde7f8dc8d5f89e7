"""The arguments of `linear`, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor


class Inputs(NamedTuple):
    input: Tensor  # [..., I], and not empty
    weight: Tensor  # [O, I], likewise
    bias: Tensor | None  # [O]

    def is_a_layer(self) -> bool:
        """Whether the shapes are those above."""
        shape = self.weight.shape
        fits = len(shape) == 2 and shape[1:] == self.input.shape[-1:]
        return fits and (self.bias is None or self.bias.shape == shape[:1])

    def output_shape(self) -> tuple[int, ...]:
        return *self.input.shape[:-1], self.weight.shape[0]
