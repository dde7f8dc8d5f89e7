"""The updates of one stage of training, and the sums of their losses and penalties."""

import torch
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.evaluation.scoring import device_of
from absa.models.output import Output, loss, penalty_of
from absa.training.optimiser import Optimiser


def step(
    module: nn.Module, batch: Batch, optimiser: Optimiser, penalty_weight: float, scale: float = 1.0
) -> Tensor:
    """Updates the weights once, and returns the loss."""
    value = _backward(module(batch), batch, penalty_weight, scale)
    optimiser.step()
    return value


def _backward(output: Output, batch: Batch, penalty_weight: float, scale: float) -> Tensor:
    value = loss(output, batch, penalty_weight)
    (value if scale == 1 else value * scale).backward()
    return value.detach()


class Steps:
    """Runs each step as it comes. The sums stay on the device, so that no step waits for it."""

    def __init__(self, network: nn.Module, optimiser: Optimiser) -> None:
        self.network, self.optimiser, self.device = network, optimiser, device_of(network)
        wide = torch.float32 if self.device.type == "mps" else torch.float64
        self._sums = torch.zeros(2, dtype=wide, device=self.device)
        self._loss, self._penalty = self._sums
        self._penalised = False

    def run(
        self, batch: Batch, penalty_weight: float, share: float = 1, processes: int = 1
    ) -> None:
        """Learns from `batch`, which is this process's `share` of a whole one."""
        self.accumulate(batch.to(self.device), penalty_weight, share, processes)
        self.optimiser.step()

    def accumulate(self, batch: Batch, penalty_weight: float, share: float, processes: int) -> None:
        """Adds the batch to the gradients and to the sums."""
        output = self.network(batch)
        with torch.no_grad():
            if (penalty := penalty_of(output, batch)) is not None:
                self._penalised = True
                self._penalty.add_(penalty.mean(), alpha=share)
        self._loss.add_(_backward(output, batch, penalty_weight, share * processes), alpha=share)

    def take_sums(self) -> tuple[float, float | None]:
        """Of the losses and of the mean penalties, since the last call."""
        losses, penalties = self._sums.tolist()
        self._sums.zero_()
        return losses, penalties if self._penalised else None
