"""The arguments of `highway`, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor


class Inputs(NamedTuple):
    input: Tensor  # [N, D]
    weight: Tensor  # [D, D]
    shift: Tensor  # [N, D]
    gate_weight: Tensor  # [D, D]
    gate_bias: Tensor  # [D]
    scale: Tensor  # [N]
