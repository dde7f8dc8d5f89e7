"""Each word's influence on an answer, which decides the word that PSS mines."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from absa.data.batches import TermBatch
from absa.data.datasets import TermDataset
from absa.errors import InputError
from absa.evaluation.scoring import infer
from absa.models.layers import WordVectors
from absa.models.output import Output


def influences(
    module: nn.Module, data: TermDataset, saliency: str
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each batch: its words' shares of influence `[N]`, and which answers are right `[B]`."""
    for batch, output in infer(module, data):
        shares = _attention(output, batch)  # whatever is mined, this is what will be supervised
        if saliency == "gradient":
            shares = gradient_saliency(module, batch)
        yield shares, output.logits.argmax(1) == batch.labels


def gradient_saliency(module: nn.Module, batch: TermBatch) -> Tensor:
    """`[N]` |x · ∂p/∂x| for each word vector x, as a share of its sentence's total.

    p is the probability of the predicted label. If no word moves it, all the shares are 0. The
    formula is ours, and may differ from that of Su et al. (2021): it takes one exact gradient, and
    does not average over noisy copies of the input.
    """
    # Scaling x by a gate at 1 makes the gate's gradient that product, over all of a word's tables.
    gates = torch.ones(len(batch.words), device=batch.words.device, requires_grad=True)
    with torch.enable_grad(), _gated(module, batch.words, gates):
        logits = module(batch).logits
        # The log-odds give the same shares as p, and keep their gradient where p rounds to 1.
        ranked = logits.sort(1, descending=True).values
        log_odds = (ranked[:, 0] - ranked[:, 1:].logsumexp(1)).sum()
        found = None
        if log_odds.requires_grad:
            (found,) = torch.autograd.grad(log_odds, gates, allow_unused=True)
    if found is None:
        raise InputError(
            "saliency gradient needs word vectors that an nn.Embedding looks up from batch.words; "
            "use saliency attention for this model"
        )
    sizes, rows = found.abs().double(), torch.repeat_interleave(batch.lengths)
    totals = sizes.new_zeros(len(batch)).index_add_(0, rows, sizes)
    return sizes / totals.where(totals > 0, 1)[rows]


@contextmanager
def _gated(module: nn.Module, words: Tensor, gates: Tensor) -> Iterator[None]:
    """Here the vectors that `module` looks up for `words` are multiplied by `gates`."""

    def scale(_: nn.Module, arguments: tuple[Any, ...], vectors: Tensor) -> Tensor:
        if arguments and arguments[0] is words:
            return vectors * gates[:, None].to(vectors.dtype)
        return vectors

    with ExitStack() as stack:
        # cuDNN has no backward pass for an `nn.LSTM` in evaluation mode.
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        for part in module.modules():
            if isinstance(part, WordVectors | nn.Embedding):
                stack.enter_context(part.register_forward_hook(scale))
        yield


def _attention(output: Output, batch: TermBatch) -> Tensor:
    shape = None if output.attention is None else list(output.attention.shape)
    if output.attention is None or shape != [1, len(batch.words)]:
        raise InputError(f"PSS needs attention of shape [1, {len(batch.words)}], not {shape}")
    return output.attention[0]
