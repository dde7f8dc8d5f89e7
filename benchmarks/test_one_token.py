"""Converted and frozen layers on one token.

This is a step of generation, where Python is much of the time. Each ratio is to the stock layer,
from the best of several times that are taken in turn. Attention reads 12 earlier tokens.
"""

import copy
import functools
import itertools
import timeit
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

import absa_kernels as ak
from benchmarks.report import Report

ADOPTIONS: dict[str, Callable[[Any], Any]] = {
    "convert": ak.convert,
    "freeze": ak.freeze,
    "int8": functools.partial(ak.freeze, dtype=torch.int8),
}


def layers(width: int) -> dict[str, tuple[nn.Module, tuple[Any, ...]]]:
    """Each with its arguments."""
    token, past = torch.randn(1, 1, width), torch.randn(1, 12, width)
    sizes: Any = {"d_model": width, "nhead": 4, "dim_feedforward": 4 * width, "batch_first": True}
    attention = nn.MultiheadAttention(width, 4, batch_first=True)
    block = nn.Linear(width, 4 * width), nn.GELU(), nn.Dropout(), nn.Linear(4 * width, width)
    return {
        "nn.Linear": (nn.Linear(width, width), (token,)),
        "Linear, GELU, Dropout, Linear": (nn.Sequential(*block), (token,)),
        "nn.MultiheadAttention": (attention, (token, past, past, None, False)),
        "nn.MultiheadAttention, with weights": (attention, (token, past, past)),
        "nn.MultiheadAttention, of the token alone": (attention, (token, token, token)),
        "nn.TransformerEncoderLayer": (nn.TransformerEncoderLayer(**sizes), (token,)),
        "nn.TransformerDecoderLayer": (nn.TransformerDecoderLayer(**sizes), (token, past)),
    }


@torch.no_grad()
def test_one_token(report: Report) -> None:
    rows, ratios = [], []
    for width in 64, 256, 768:
        for name, (stock, arguments) in layers(width).items():
            twins = [stock.eval(), *(adopt(_twin(stock)) for adopt in ADOPTIONS.values())]
            best = [torch.inf] * len(twins)
            for _, (index, layer) in itertools.product(range(50), enumerate(twins)):
                (call := functools.partial(layer, *arguments))()
                best[index] = min(best[index], timeit.timeit(call, number=3) / 3)
            ratios += (own := [best[0] / seconds for seconds in best[1:]])
            rows.append([name, str(width), f"{1e6 * best[0]:.0f}", *(f"{r:.2f}×" for r in own)])
    report.tables.append(("|".join(["One token", "Width", "Stock, µs", *ADOPTIONS]), rows))
    report.add_limit("one token: the slowest", min(ratios), least=0.9)


def _twin(layer: nn.Module) -> nn.Module:
    """It shares the weights, since where they lie in memory moves a time by a tenth."""
    return copy.deepcopy(layer, {id(weight): weight for weight in layer.parameters()})
