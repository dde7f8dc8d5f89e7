"""The optimisers, arranged so that a step costs little more than the rows it touches.

They call torch's fused kernels themselves: on small models `torch.optim` spends longer on its own
bookkeeping than the kernels take. The constants are `torch.optim`'s defaults.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from absa.models.layers import WordVectors
from absa.settings import Settings


class Optimiser(ABC):
    """A gradient may be sparse rows. With `averaging`, it keeps a running mean of the weights."""

    kinds_of_moment: ClassVar[int]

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
        updates = []
        for parameter, moments in zip(self.parameters, self.moments, strict=True):
            gradient, parameter.grad = parameter.grad, None
            if gradient is not None:
                updates.append([parameter, gradient, *moments])
        self.steps += 1
        self._apply(updates)
        if self.means:
            weight = (9 / (8 + self.steps)).clamp_(min=1 - self.averaging)  # larger in early steps
            for mean, parameter in zip(self.means, self.parameters, strict=True):
                mean.lerp_(parameter, weight)

    @abstractmethod
    def _apply(self, updates: list[list[Tensor]]) -> None:
        """Each update is a parameter, its gradient and its moments."""

    def _fused(self, kernel: Any, columns: list[Any], **options: Any) -> None:
        steps = [self.steps] * len(columns[0])
        kernel(*columns, steps, lr=self.learning_rate, weight_decay=0, maximize=False, **options)


class Adagrad(Optimiser):
    """A row without a gradient stays as it is, so only the others are read."""

    kinds_of_moment = 1
    epsilon = 1e-10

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
            columns = [weights, gradients, sums]
            self._fused(torch._fused_adagrad_, columns, lr_decay=0, eps=self.epsilon)
        else:  # not every device has the fused kernel
            torch._foreach_addcmul_(sums, gradients, gradients)
            roots = torch._foreach_sqrt(sums)
            torch._foreach_add_(roots, self.epsilon)
            torch._foreach_addcdiv_(weights, gradients, roots, -self.learning_rate)

        for whole, rows, part in gathered:
            whole.index_copy_(0, rows, part)


class Adam(Optimiser):
    """Momentum moves every row, so only allocating and clearing a dense gradient can be saved."""

    kinds_of_moment = 2

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        super().__init__(module, settings)
        self._dense: dict[Tensor, Tensor] = {}  # zero between steps

    def _apply(self, updates: list[list[Tensor]]) -> None:
        touched = []
        for update in updates:
            table, gradient = update[:2]
            if gradient.is_sparse:
                if table not in self._dense:
                    self._dense[table] = torch.zeros_like(table)
                rows = gradient._indices()[0]
                update[1] = self._dense[table].index_add_(0, rows, gradient._values())
                touched.append((update[1], rows))

        columns = [*zip(*updates, strict=True), []]  # the last is AMSGrad's
        self._fused(torch._fused_adam_, columns, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False)

        for dense, rows in touched:
            dense.index_fill_(0, rows, 0)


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
