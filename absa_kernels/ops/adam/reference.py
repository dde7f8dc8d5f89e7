"""The arguments of an update, and the update in stock PyTorch, which is the `torch` back end."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.backends import internals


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


@torch.no_grad()
def update(entries: Sequence[Tensors], step: Tensor, rates: Rates) -> None:
    (lr, beta1, beta2, eps, _), step = rates, step.clamp(min=1)
    for parameter, gradient, exp_avg, exp_avg_sq, average in entries:
        # PyTorch's kernel takes all four to have the same strides, and does not check.
        given = parameter, gradient.to_dense(), exp_avg, exp_avg_sq
        copies = [tensor.contiguous() for tensor in given]
        internals.fused_adam(copies, step, lr=lr, beta1=beta1, beta2=beta2, eps=eps)
        for index in 0, 2, 3:
            if copies[index] is not given[index]:
                given[index].copy_(copies[index])
        torch.autograd.graph.increment_version(parameter)
        if average is not None:
            follow(average, parameter, step, rates)


@torch.no_grad()
def follow(average: Tensor, parameter: Tensor, step: Tensor, rates: Rates) -> None:
    average.lerp_(parameter, (9 / (8 + step.clamp(min=1))).clamp_(min=1 - rates.decay))
