"""The updates of one stage of training, and the sums of their losses and penalties."""

from typing import Any

import torch
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.distributed.torchrun import place
from absa.evaluation.scoring import device_of
from absa.inference.serving import is_built_in
from absa.models.layers import parts_of
from absa.models.output import loss, penalty_of
from absa.training.optimiser import Optimiser


def takes_padding(network: nn.Module) -> bool:
    """Whether tokens after a batch's last row change nothing for it."""
    return "takes_padding" in vars(type(network)) and is_built_in(network)


class Steps:
    """Runs each step as it comes. The sums stay on the device, so that no step waits for it."""

    def __init__(self, network: nn.Module, optimiser: Optimiser) -> None:
        self.network, self.optimiser, self.device = network, optimiser, device_of(network)
        wide = torch.float32 if self.device.type == "mps" else torch.float64
        self._sums = torch.zeros(2, dtype=wide, device=self.device)
        self._loss, self._penalty = self._sums
        self._penalised, self.processes = False, place().size

    def run(self, batch: Batch, penalty_weight: float, share: float = 1) -> None:
        """Learns from `batch`, which is this process's `share` of a whole one."""
        self.accumulate(batch.to(self.device), penalty_weight, share)
        self.optimiser.step()

    def accumulate(self, batch: Batch, penalty_weight: float, share: float) -> None:
        """Adds the batch to the gradients and to the sums."""
        output = self.network(batch)
        with torch.no_grad():
            if (penalty := penalty_of(output, batch)) is not None:
                self._penalised = True
                self._penalty.add_(penalty.mean(), alpha=share)
        value, scale = loss(output, batch, penalty_weight), share * self.processes
        (value if scale == 1 else value * scale).backward()
        self._loss.add_(value.detach(), alpha=share)

    def take_sums(self) -> tuple[float, float | None]:
        """Of the losses and of the mean penalties, since the last call."""
        losses, penalties = self._sums.tolist()
        self._sums.zero_()
        return losses, penalties if self._penalised else None


class AdversarialSteps(Steps):
    """Learns from each batch as it is, and again with its subwords' vectors moved up the gradient.

    That is the fast gradient method (Miyato et al. 2017). A window's subwords move together, by
    `size` times the length of a mean subword's vector.
    """

    def __init__(self, network: nn.Module, optimiser: Optimiser, size: float) -> None:
        super().__init__(network, optimiser)
        encoder: Any = next(part for part in parts_of(network) if part.is_pretrained)
        table = encoder.transformer.get_input_embeddings().weight
        self.encoder, self.distance = encoder, size * table.norm(dim=1).mean()

    def accumulate(self, batch: Batch, penalty_weight: float, share: float) -> None:
        watched: list[Tensor] = []  # one for each call of the transformer

        def watch(vectors: Tensor, owners: Tensor) -> Tensor:
            watched.append(vectors.detach().requires_grad_())
            return watched[-1]

        def move(vectors: Tensor, owners: Tensor) -> Tensor:
            gradient = watched.pop(0).grad
            assert gradient is not None
            return vectors + self.distance * unit_windows(gradient, owners)

        try:
            self.encoder.alter = watch
            super().accumulate(batch, penalty_weight, share)
            self.encoder.alter = move
            (loss(self.network(batch), batch, penalty_weight) * (share * self.processes)).backward()
        finally:
            self.encoder.alter = None


def unit_windows(gradient: Tensor, owners: Tensor) -> Tensor:
    """`[R, L, D]` scaled so that each window has a length of 1. `owners [R, L]` numbers them."""
    together = owners[:, :, None] == owners[:, None]  # no window leaves its row
    squares = (together * gradient.float().square().sum(2)[:, None]).sum(2, keepdim=True)
    return gradient * squares.clamp(min=torch.finfo(squares.dtype).tiny).rsqrt()
