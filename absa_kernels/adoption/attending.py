"""What the attention of other people's layers has in common, whichever library they are from."""

import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from absa_kernels.ops.sdpa import calls
from absa_kernels.ops.sdpa.inputs import Inputs

Run = Callable[[Inputs], calls.Attended]

HIDDEN = -9e3  # models hide a key with a bias of -1e4, however it is rounded, or less

# The names that models give to a decoder's attention to its encoder.
CROSS = re.compile(
    r"cross_?att|encoder_(attn|decoder_att)|encdecatt|\b(x|src|multihead)_attn", re.IGNORECASE
)


class Padding(NamedTuple):
    """Which rows of a call are real. None means that all are, or that the call does not say."""

    queries: Tensor | None  # [B, K]
    keys: Tensor | None  # [B, L]
    cross: bool  # whether the keys are another sequence than the queries
    cached: bool = False  # whether the queries go on from those of an earlier call


def unpenalised(x: Inputs) -> calls.Attended:
    return calls.attend(x, None)


def visible(mask: Tensor) -> Tensor:
    """From a bias, or from a bool mask that is True where a query attends."""
    return mask if mask.dtype == torch.bool else mask > HIDDEN


def sequences(x: Inputs, real: Tensor | None) -> Tensor | None:
    """`[B, L]`: the number of each token's sequence, if the masks of self-attention may pack some.

    A sequence starts where no token from there on sees an earlier one, or is seen by it.
    """
    sentences, _, queries, keys = x.weights_shape()
    masks = [visible(mask).any(1) for mask in (x.bias, x.mask) if mask is not None]
    if queries != keys or not any(mask.shape[1] > 1 for mask in masks):
        return None
    seen = masks[0] & masks[-1]
    seen = seen if real is None else seen & real[:, None] & real[:, :, None]
    index = torch.arange(keys, device=seen.device)
    reach = ((seen | seen.mT) * index.int()).amax(2).cummax(1).values
    starts = torch.nn.functional.pad(reach[:, :-1] < index[1:], (1, 0))
    return starts.cumsum(1).expand(sentences, -1)


def with_masks(x: Inputs, *masks: Tensor | None) -> Inputs:
    """Adds biases, and bool masks that are True where a query attends. All have four dimensions."""
    for mask in masks:
        if mask is None:
            continue
        if mask.dtype == torch.bool:
            x = x._replace(mask=mask if x.mask is None else x.mask & mask)
        else:
            bias = mask if x.bias is None else x.bias + mask
            fits = bias.dtype in (x.query.dtype, torch.float32)
            x = x._replace(bias=bias if fits else bias.float())
    return x


def attend(x: Inputs, dropout: float, run: Run) -> tuple[Tensor, Tensor | None]:
    """The output, and if they are wanted the weights, which layers give after dropout."""
    if not dropout:
        return run(x)[:2]
    if not x.with_weights:
        drawn = calls.inputs(x.query, x.key, x.value, None, dropout, x.causal, x.scale)
        return run(x._replace(dropout=drawn.dropout, seed=drawn.seed))[:2]
    weights = run(x._replace(value=x.value[..., :1])).weights
    assert weights is not None
    weights = torch.nn.functional.dropout(weights, dropout)
    return weights @ for_each_head(x.value, x.query), weights


def for_each_head(operand: Tensor, query: Tensor) -> Tensor:
    """Keys or values that groups of heads share, repeated."""
    share = query.shape[1] // operand.shape[1]
    return operand if share == 1 else operand.repeat_interleave(share, 1)
