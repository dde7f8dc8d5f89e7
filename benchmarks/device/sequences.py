"""Sequences of equal length in PyTorch's default layout, where cuDNN is at its best."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import absa_kernels as ak
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree, passes, seeded

WITHOUT_RESETS = "cuDNN without resets"  # which does less, and is only there for scale
_CALLS = 3  # in a round


@seeded()
def equal_lengths(
    sentences: int,
    steps: int,
    hidden: int,
    backward: bool,
    device: torch.device,
    cell: str = "LSTM",
    dtype: torch.dtype = torch.float32,
    resets: bool = False,
) -> Workload:
    """One layer that is as wide as its input, with its weights flattened.

    With `resets`, one token in fifty begins an episode, and the peer is a loop over PyTorch's cell.
    """
    stock = getattr(nn, cell)(hidden, hidden).to(device, dtype)
    ours = ak.convert(copy.deepcopy(stock))
    stock.flatten_parameters()
    x, cotangent = (torch.randn(steps, sentences, hidden).to(device, dtype) for _ in range(2))
    starts = (torch.rand(steps, sentences) < 0.02).to(device) if resets else None

    def contender(module: nn.Module, run: Callable[[Tensor], Sequence[Tensor]]) -> Any:
        given = [x.requires_grad_(), *module.parameters()], [cotangent]
        return passes(run, (lambda _: given) if backward else None)

    contenders = {OURS: contender(ours, lambda x: ours(x, resets=starts)[:1])}
    if starts is not None:
        contenders[f"a loop over nn.{cell}Cell"] = contender(stock, _loop(stock, starts))
    contenders[WITHOUT_RESETS if resets else f"nn.{cell}"] = contender(
        stock, lambda x: stock(x)[:1]
    )

    def check() -> None:
        found, expected, *_ = (run(x) for run in contenders.values())
        assert_agree(found, expected)

    tokens = _CALLS * sentences * steps
    flops = 4 * tokens * stock.weight_hh_l0.numel() * (3 if backward else 1)
    return Workload(f"{cell} {hidden}", device, [x] * _CALLS, contenders, check, tokens, flops)


def _loop(layer: Any, starts: Tensor) -> Callable[[Tensor], Sequence[Tensor]]:
    weights, keep = list(layer.parameters()), (~starts)[..., None].to(layer.weight_hh_l0.dtype)

    def run(input: Tensor) -> Sequence[Tensor]:
        h = c = torch.zeros_like(input[0])
        outputs = []
        for x, kept in zip(input.unbind(), keep.unbind(), strict=True):
            if layer.mode == "LSTM":
                h, c = torch.lstm_cell(x, (h * kept, c * kept), *weights)
            else:
                h = torch.gru_cell(x, h * kept, *weights)
            outputs.append(h)
        return [torch.stack(outputs)]

    return run
