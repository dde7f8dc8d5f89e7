"""One LSTM layer in stock PyTorch: its definition, and the `torch` back end."""

import torch
from torch import Tensor

from absa_kernels.core.precision import widen
from absa_kernels.layout.padded import Padded
from absa_kernels.ops.recurrent.inputs import Inputs


def lstm(x: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    tokens = Padded(x.tokens(), x.input.device)
    real = tokens.real()[..., None]  # [B, L, 1]
    directions, (width, out) = x.directions(), x.weight_hh.shape

    # Padding is replaced and not multiplied by zero, since it may hold NaN.
    gates = tokens.pad(widen(x.input)).where(real, 0)
    if x.weight_ih is not None:
        forward = x.weight_ih, x.bias_ih, x.bias_hh
        reverse = x.weight_ih_reverse, x.bias_ih_reverse, x.bias_hh_reverse
        gates = torch.cat([_project(gates, *own) for own in (forward, reverse)[:directions]], -1)
    h0 = gates.new_zeros(directions, len(gates), out) if x.h0 is None else widen(x.h0)
    c0 = gates.new_zeros(directions, len(gates), width // 4) if x.c0 is None else widen(x.c0)

    results = []
    recurrent = [
        widen(weight) for weight in (x.weight_hh, x.weight_hh_reverse) if weight is not None
    ]
    for d, (own, weight_hh) in enumerate(zip(gates.split(width, -1), recurrent, strict=True)):
        weight_hr = None if x.weight_hr is None else widen(x.weight_hr[d])
        results.append(_direction(own, real, weight_hh, weight_hr, h0[d], c0[d], reverse=d == 1))
    outputs, h_n, c_n = zip(*results, strict=True)
    return (
        tokens.unpad(torch.cat(outputs, -1)).to(x.input.dtype),
        torch.stack(h_n).to(x.input.dtype),
        torch.stack(c_n).to(x.input.dtype),
    )


def _project(
    input: Tensor, weight: Tensor | None, bias_ih: Tensor | None, bias_hh: Tensor | None
) -> Tensor:
    assert weight is not None
    bias = None if bias_ih is None or bias_hh is None else widen(bias_ih) + widen(bias_hh)
    return torch.nn.functional.linear(input, widen(weight), bias)


def _direction(
    gates: Tensor,
    real: Tensor,
    weight_hh: Tensor,
    weight_hr: Tensor | None,
    h: Tensor,
    c: Tensor,
    reverse: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """A state stands still on padding, so in reverse it starts at its sentence's own end."""
    if gates.shape[1] == 0:  # an empty output that autograd can still reach
        return gates @ weight_hh, h, c
    steps = list(zip(gates.unbind(1), real.unbind(1), strict=True))
    outputs = []
    for projected, running in reversed(steps) if reverse else steps:
        i, f, g, o = torch.addmm(projected, h, weight_hh.T).chunk(4, 1)
        cell = f.sigmoid() * c + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        if weight_hr is not None:
            hidden = hidden @ weight_hr.T
        h, c = hidden.where(running, h), cell.where(running, c)
        outputs.append(h)
    return torch.stack(outputs[::-1] if reverse else outputs, 1).where(real, 0), h, c
