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

from absa.models.layers import WordVectors, parts_of
from absa.settings import Settings
from absa_kernels import adam_step

_WARM_UP = 0.1  # of AdamW's steps
_WEIGHT_DECAY = 0.01
_LARGEST_NORM = 5.0  # of the whole gradient


class Optimiser(ABC):
    """With `averaging`, it keeps a running mean of the weights. It takes up to `total` steps."""

    kinds_of_moment: ClassVar[int]
    capturable: ClassVar[bool] = False  # whether a step reads nothing that changes on the host

    def __init__(self, module: nn.Module, settings: Settings, total: int) -> None:
        self.total = total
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
        adam_step(
            *tensors, lr=self.learning_rate, averages=self.means or None, decay=self.averaging
        )


class AdamW(Optimiser):
    """A part may have a rate of its own. All rates rise linearly and then fall to zero."""

    kinds_of_moment = 2

    def __init__(self, module: nn.Module, settings: Settings, total: int) -> None:
        super().__init__(module, settings, total)
        self.rates: dict[Tensor, float] = dict.fromkeys(self.parameters, settings.learning_rate)
        for part in parts_of(module):
            if (rate := part.learning_rate(settings)) is not None:
                self.rates |= dict.fromkeys(part.parameters(), rate)

    def _update(self, gradients: list[Tensor | None]) -> None:
        every = zip(self.parameters, gradients, self.moments, strict=True)
        updates = [(weight, grad, *moments) for weight, grad, moments in every if grad is not None]
        step, rising = int(self.steps), max(_WARM_UP * self.total, 1)
        share = min(step / rising, (self.total + 1 - step) / (self.total + 1 - rising))
        norm = nn.utils.get_total_norm([update[1] for update in updates], foreach=True)
        for rate in set(self.rates.values()):
            if own := [each for each in updates if self.rates[each[0]] == rate]:
                weights, grads, means, squares = zip(*own, strict=True)
                torch._fused_adamw_(
                    *(weights, grads, means, squares, (), (self.steps,) * len(own)),
                    lr=rate * share,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=_WEIGHT_DECAY,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                    grad_scale=(norm / _LARGEST_NORM).clamp(min=1),  # it divides the gradients
                )


_OPTIMISERS: dict[str, type[Optimiser]] = {"adagrad": Adagrad, "adam": Adam, "adamw": AdamW}


@contextmanager
def optimising(
    module: nn.Module, settings: Settings, sparse: bool = True, total: int = 1
) -> Iterator[Optimiser]:
    """An optimiser for `module`, whose word vectors have `sparse` gradients inside the block.

    That is on the CPU only: on a GPU, counting the rows would wait for the device.
    """
    words = [m for m in module.modules() if isinstance(m, WordVectors) and m.frozen.is_cpu]
    try:
        for each in words:
            each.sparse = sparse
        yield _OPTIMISERS[settings.optimizer](module, settings, total)
    finally:
        for each in words:
            each.sparse = False
