import pytest
import torch

import absa
from absa.demo import stock
from absa.models.config import resolve_config
from absa.training.optimiser import optimising
from tests.absa import toy


@pytest.mark.parametrize("packed", [False, True])
def test_stock_pytorch_follows_our_loss_step_for_step(packed):
    conflict = toy.marked("[odd] one", "room", labels=["conflict"])  # a row with no polarity
    sentences = [*toy.AWKWARD, conflict]
    ours = absa.build("m-can-2ro", sentences, **toy.small("m-can-2ro", 8))
    peer = stock.StockCAN(ours.module.double(), packed=packed).double()
    (batch,) = ours.batches(sentences)
    padded = stock.pad(batch)
    padded = padded._replace(mentioned=padded.mentioned.double())

    settings = resolve_config("m-can-2ro", {"recipe": "paper"}).settings
    theirs = stock.optimiser(peer, settings.learning_rate)
    with optimising(ours.module, settings) as optimiser:
        losses = [toy.step(ours.module, batch, optimiser, 0.1) for _ in range(5)]
    torch.testing.assert_close(
        losses, [stock.step(peer, padded, theirs, 0.1).item() for _ in range(5)]
    )
    assert losses[-1] < losses[0]
