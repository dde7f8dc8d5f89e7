"""The update as one Triton launch for many tensors.

PyTorch's fused Adam gives a block 65,536 elements, so that a small model fills a third of a GPU.
"""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from absa_kernels.backends.triton.launch import tiles
from absa_kernels.ops.adam.reference import Rates, Tensors

BLOCK = tl.constexpr(1024)
_MOST_TENSORS = 32  # in a launch, whose arguments have to fit 4 KiB


def serves(gradient: Tensor) -> bool:
    return not gradient.is_sparse and gradient.is_contiguous() and gradient.numel() < 2**30


def update(entries: Sequence[Tensors], step: Tensor, rates: Rates) -> None:
    logs = [math.log(beta) if beta else -math.inf for beta in (rates.beta1, rates.beta2)]
    scalars = rates.lr, *logs, 1 - rates.beta1, 1 - rates.beta2, rates.eps, 1 - rates.decay
    for first in range(0, len(entries), _MOST_TENSORS):
        *columns, averages = zip(*entries[first : first + _MOST_TENSORS], strict=True)
        sizes = tuple(parameter.numel() for parameter in columns[0])
        grid = (sum(tiles(size, BLOCK) for size in sizes),)
        kept = None if averages[0] is None else averages
        with torch.cuda.device(step.get_device()):
            adam[grid](*columns, kept, sizes, step, *map(float, scalars))


@triton.jit
def adam(
    parameters: tl.tuple,
    gradients: tl.tuple,
    exp_avgs: tl.tuple,
    exp_avg_sqs: tl.tuple,
    averages: tl.tuple,  # or None
    sizes: tl.tuple,
    step: tl.tensor,
    lr: tl.tensor,
    log_beta1: tl.tensor,
    log_beta2: tl.tensor,
    weight1: tl.tensor,  # 1 − β₁
    weight2: tl.tensor,
    eps: tl.tensor,
    least_weight: tl.tensor,  # 1 − decay
) -> None:
    """The blocks of all tensors are numbered end to end, and a program takes one."""
    block, which = tl.program_id(0), 0
    size = tl.cast(sizes[0], tl.int32)
    for i in tl.static_range(1, len(sizes)):
        later = block >= tl.cdiv(size, BLOCK)
        block -= tl.where(later, tl.cdiv(size, BLOCK), 0)
        size, which = tl.where(later, sizes[i], size), tl.where(later, i, which)
    at = block * BLOCK + tl.arange(0, BLOCK)
    real = at < size

    weights, firsts = _pick(parameters, which) + at, _pick(exp_avgs, which) + at
    seconds = _pick(exp_avg_sqs, which) + at
    gradient, weight = tl.load(_pick(gradients, which) + at, real, 0.0), tl.load(weights, real, 0.0)
    first, second = tl.load(firsts, real, 0.0), tl.load(seconds, real, 0.0)
    if averages is not None:
        average = tl.load(_pick(averages, which) + at, real, 0.0)

    count = tl.maximum(tl.load(step), 1.0)
    first += weight1 * (gradient - first)
    second = (1.0 - weight2) * second + weight2 * gradient * gradient
    root = tl.sqrt_rn(second) / tl.sqrt_rn(_correction(log_beta2, count))
    weight -= lr / _correction(log_beta1, count) * first / (root + eps)
    tl.debug_barrier()  # between the loads and the stores, whichever threads make them
    tl.store(weights, weight, real)
    tl.store(firsts, first, real)
    tl.store(seconds, second, real)
    if averages is not None:
        average += tl.maximum(9.0 / (8.0 + count), least_weight) * (weight - average)
        tl.store(_pick(averages, which) + at, average, real)


@triton.jit
def _pick(pointers: tl.tuple, which: tl.tensor) -> tl.tensor:
    found = pointers[0]
    for i in tl.static_range(1, len(pointers)):
        found = tl.where(which == i, pointers[i], found)
    return found


@triton.jit
def _correction(log_beta: tl.tensor, count: tl.tensor) -> tl.tensor:
    """1 − βᵗ. In the first steps the difference would cancel, so a series takes its place."""
    x = log_beta * count
    series = -x * (1.0 + x / 2 * (1.0 + x / 3 * (1.0 + x / 4 * (1.0 + x / 5 * (1.0 + x / 6)))))
    return tl.where(x > -0.25, series, 1.0 - tl.exp(x))
