"""One recurrent layer in elementary PyTorch: its definition, and the `torch` back end."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from absa_kernels.core.precision import widened
from absa_kernels.layout.padded import Padded
from absa_kernels.ops.recurrent.cell import State
from absa_kernels.ops.recurrent.inputs import Inputs


def layer(x: Inputs) -> tuple[Tensor, ...]:
    """The output and the final states of a batch-first or ragged call."""
    dtype, x = x.input.dtype, widened(x)
    tokens = Padded(x.tokens(), x.input.device)
    real = tokens.real()[..., None]  # [B, L, 1]
    resets = None if x.resets is None else tokens.real(x.resets)[..., None]
    # Padding is replaced and not multiplied by zero, since it may hold NaN.
    input = tokens.pad(x.input).where(real, 0)
    initial = x.initial_state()

    results = []
    for d, suffix in enumerate(("", "_reverse")[: x.directions()]):
        names = "weight_ih", "bias_ih", "weight_hh", "bias_hh"
        weight_ih, bias_ih, weight_hh, bias_hh = (getattr(x, name + suffix) for name in names)
        if weight_ih is None:
            projected = input.chunk(x.directions(), -1)[d]
        else:
            projected = linear(input, weight_ih, bias_ih)
        cell = x.cell.step if x.weight_hr is None else partial(_projecting, x, x.weight_hr[d])
        recur = partial(linear, weight=weight_hh, bias=bias_hh)
        state = tuple(each[d] for each in initial)
        results.append(_direction(cell, recur, projected, state, real, resets, reverse=d == 1))
    outputs, *finals = zip(*results, strict=True)
    output = tokens.unpad(torch.cat(outputs, -1))
    return output.to(dtype), *[torch.stack(final).to(dtype) for final in finals]


def _projecting(x: Inputs, weight_hr: Tensor, *arguments: Any) -> State:
    h, *rest = x.cell.step(*arguments)
    return h @ weight_hr.T, *rest


def _direction(
    cell: Callable[[Tensor, Tensor, State], State],
    recur: Callable[[Tensor], Tensor],
    projected: Tensor,
    state: State,
    real: Tensor,
    resets: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, ...]:
    """A state stands still on padding, so in reverse it starts at its sentence's own end."""
    if projected.shape[1] == 0:  # an empty output that autograd can still reach
        return (projected[..., :1] + recur(state[0])[:, None, :1]) * state[0][:, None], *state
    steps = list(enumerate(zip(projected.unbind(1), real.unbind(1), strict=True)))
    outputs = []
    for t, (gates, running) in reversed(steps) if reverse else steps:
        # A reset cuts a token off from the one before it, which the reverse direction visits next.
        if resets is not None and t + reverse < len(steps):
            state = tuple(each.masked_fill(resets[:, t + reverse], 0) for each in state)
        updated = cell(gates, recur(state[0]), state)
        state = tuple(new.where(running, old) for new, old in zip(updated, state, strict=True))
        outputs.append(state[0])
    return torch.stack(outputs[::-1] if reverse else outputs, 1).where(real, 0), *state
