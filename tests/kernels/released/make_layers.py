"""Wrote layers.pt, when run with commit 431261e on the path."""

from pathlib import Path

import torch
from torch import nn

import absa_kernels as ak

FILE = Path(__file__).parent / "layers.pt"
X = torch.linspace(-2, 2, 5 * 3 * 6).sin().view(5, 3, 6)


class Halved(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0] / 2


def layers():
    """By their kind and what was done to them."""
    found = {}
    for kind in nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell, Halved:
        found[kind.__name__, "converted"] = ak.convert(kind(6, 4))
        for dtype in None, torch.bfloat16, torch.int8:
            found[kind.__name__, dtype] = ak.freeze(kind(6, 4), dtype)
    for dtype in None, torch.int8:
        found["FrozenLinear", dtype] = ak.FrozenLinear(torch.randn(4, 6), torch.randn(4), dtype)
        found["FrozenRecurrence", dtype] = ak.FrozenRecurrence(torch.randn(24, 6) / 3, dtype)
    return found


def results(name, layer):
    if name == "FrozenRecurrence":
        return layer(X.flatten()[:72].view(3, 24), torch.tensor([2, 0, 1, 1]), [3, 1])
    return layer(X[0] if name.endswith("Cell") else X)


if __name__ == "__main__":
    from tests.kernels.released import make_layers  # so that `Halved` is pickled by that name

    torch.manual_seed(0)
    with torch.no_grad():
        made = make_layers.layers()
        torch.save({key: (each, results(key[0], each)) for key, each in made.items()}, FILE)
