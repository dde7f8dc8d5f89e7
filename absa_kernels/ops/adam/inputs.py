"""The arguments of an update, as every back end gets them."""

from typing import NamedTuple

from torch import Tensor


class Tensors(NamedTuple):
    """One parameter and what belongs to it, all of one shape."""

    parameter: Tensor
    gradient: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor
    average: Tensor | None


class Rates(NamedTuple):
    lr: float
    beta1: float
    beta2: float
    eps: float
    decay: float
