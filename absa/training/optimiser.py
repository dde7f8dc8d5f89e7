"""The optimisers, with `torch.optim`'s constants. A word table's gradient may be sparse rows.

They call fused kernels themselves: on small models `torch.optim` spends longer on its own
bookkeeping than the kernels take.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from absa.models.layers import WordVectors
from absa.settings import Settings
from absa_kernels import adam_step


class Optimiser(ABC):
    """With `averaging`, it keeps a running mean of the weights."""

    kinds_of_moment: ClassVar[int]
    capturable: ClassVar[bool] = False  # whether a step reads nothing that changes on the host

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        self.learning_rate, self.averaging = settings.learning_rate, settings.averaging
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        self.steps = self.parameters[0].new_zeros((), dtype=torch.float32)
        self.moments = [
            [torch.zeros_like(p) for _ in range(self.kinds_of_moment)] for p in self.parameters
        ]
        self.means = [p.detach().clone() for p in self.parameters] if self.averaging else []

    @property
    def state(self) -> list[Tensor]:
        return [self.steps, *(moment for each in self.moments for moment in each), *self.means]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside this block the module has the running means, if there are any, as its weights."""
        latest = [parameter.data for parameter in self.parameters]
        try:
            for parameter, mean in zip(self.parameters, self.means, strict=False):
                parameter.data = mean
            yield
        finally:
            for parameter, data in zip(self.parameters, latest, strict=True):
                parameter.data = data

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients and clear them."""
        gradients = [parameter.grad for parameter in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        self.steps += 1
        self._update(gradients)

    @abstractmethod
    def _update(self, gradients: list[Tensor | None]) -> None:
        """Of the parameters, their moments and their means."""


class Adagrad(Optimiser):
    """A row without a gradient stays as it is, so only the others are read."""

    kinds_of_moment = 1
    capturable = True
    epsilon = 1e-10

    def _update(self, gradients: list[Tensor | None]) -> None:
        every = zip(self.parameters, gradients, self.moments, strict=True)
        self._apply([[weight, grad, *sums] for weight, grad, sums in every if grad is not None])
        if self.means:
            weight = (9 / (8 + self.steps)).clamp_(min=1 - self.averaging)  # as `adam_step` has it
            for mean, parameter in zip(self.means, self.parameters, strict=True):
                mean.lerp_(parameter, weight)

    def _apply(self, updates: list[list[Tensor]]) -> None:
        gathered = []
        for update in updates:
            table, gradient, squares = update
            if gradient.is_sparse:
                rows, places = gradient._indices()[0].unique(return_inverse=True)
                update[0], update[2] = table.index_select(0, rows), squares.index_select(0, rows)
                update[1] = torch.zeros_like(update[0]).index_add_(0, places, gradient._values())
                gathered += [(table, rows, update[0]), (squares, rows, update[2])]

        weights, gradients, sums = zip(*updates, strict=True)
        if self.steps.is_cpu:
            lists = weights, gradients, sums, (self.steps,) * len(sums)
            rates: Any = {"lr": self.learning_rate, "lr_decay": 0, "weight_decay": 0}
            torch._fused_adagrad_(*lists, **rates, eps=self.epsilon, maximize=False)
        else:  # not every device has the fused kernel
            torch._foreach_addcmul_(sums, gradients, gradients)
            roots = torch._foreach_sqrt(sums)
            torch._foreach_add_(roots, self.epsilon)
            torch._foreach_addcdiv_(weights, gradients, roots, -self.learning_rate)

        for whole, rows, part in gathered:
            whole.index_copy_(0, rows, part)


class Adam(Optimiser):
    """Momentum moves every row, so a sparse gradient only saves writing and reading zeros."""

    kinds_of_moment = 2
    capturable = True

    def _update(self, gradients: list[Tensor | None]) -> None:
        firsts, seconds = zip(*self.moments, strict=True)
        tensors = self.parameters, gradients, firsts, seconds, self.steps
        adam_step(*tensors, lr=self.learning_rate, averages=self.means, decay=self.averaging)


@contextmanager
def optimising(module: nn.Module, settings: Settings, sparse: bool = True) -> Iterator[Optimiser]:
    """An optimiser for `module`, whose word vectors have `sparse` gradients inside the block.

    That is on the CPU only: on a GPU, counting the rows would wait for the device.
    """
    words = [m for m in module.modules() if isinstance(m, WordVectors) and m.frozen.is_cpu]
    try:
        for each in words:
            each.sparse = sparse
        yield (Adagrad if settings.optimizer == "adagrad" else Adam)(module, settings)
    finally:
        for each in words:
            each.sparse = False
