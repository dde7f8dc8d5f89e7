"""Adversarial training of an encoder, by the fast gradient method (Miyato et al. 2017)."""

import torch
from torch import Tensor, nn

from absa.data.batches import Batch
from absa.models.output import loss
from absa.models.transformer import TransformerEncoder
from absa.training.optimiser import Optimiser
from absa.training.steps import Steps


class AdversarialSteps(Steps):
    """Learns from each batch as it is, and again with its pieces' vectors moved up the gradient.

    A window's pieces move together, by `size` times the length of a mean piece's vector.
    """

    def __init__(
        self, network: nn.Module, optimiser: Optimiser, encoder: TransformerEncoder, size: float
    ) -> None:
        super().__init__(network, optimiser)
        table = encoder.transformer.get_input_embeddings().weight
        self.encoder, self.distance = encoder, size * table.norm(dim=1).mean()

    def accumulate(self, batch: Batch, penalty_weight: float, share: float, processes: int) -> None:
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
            super().accumulate(batch, penalty_weight, share, processes)
            self.encoder.alter = move
            (loss(self.network(batch), batch, penalty_weight) * (share * processes)).backward()
        finally:
            self.encoder.alter = None


def unit_windows(gradient: Tensor, owners: Tensor) -> Tensor:
    """`[R, L, D]` scaled so that each window has a length of 1. `owners [R, L]` numbers them."""
    together = owners[:, :, None] == owners[:, None]  # no window leaves its row
    squares = (together * gradient.float().square().sum(2)[:, None]).sum(2, keepdim=True)
    return gradient * squares.clamp(min=torch.finfo(squares.dtype).tiny).rsqrt()
