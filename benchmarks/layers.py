"""Recurrent layers at the shapes of public projects, on sequences of equal length."""

import copy
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import absa_kernels
from absa_kernels.diagnostics.timings.workload import OURS, Workload, assert_agree, passes

STOCK = "stock"


class Layer(NamedTuple):
    kind: str  # a class in torch.nn
    batch: int
    length: int  # a cell is called once for each step
    width: int
    hidden: int
    layers: int = 1
    directions: int = 1
    projection: int = 0
    batch_first: bool = False

    def __str__(self) -> str:
        name = f"{'Bi' * (self.directions - 1)}{self.kind}{f' ×{self.layers}' * (self.layers > 1)}"
        widths = "→".join(
            str(width) for width in (self.width, self.hidden, self.projection) if width
        )
        return f"{name}, {self.batch}×{self.length}, {widths}"

    def is_cell(self) -> bool:
        return self.kind.endswith("Cell")

    def stock(self, device: str = "cpu") -> nn.Module:
        options: dict[str, Any] = {"proj_size": self.projection} if self.projection else {}
        if not self.is_cell():
            options |= {"num_layers": self.layers, "bidirectional": self.directions == 2}
            options |= {"batch_first": self.batch_first}
        torch.manual_seed(0)
        return getattr(nn, self.kind)(self.width, self.hidden, device=device, **options)

    def flops(self) -> float:
        """Of the forward pass."""
        weights = sum(p.numel() for p in self.stock("meta").parameters() if p.dim() == 2)
        return 2.0 * self.batch * self.length * weights


USES = {
    "tagger": Layer("LSTM", 32, 25, 256, 256, directions=2),
    "character model": Layer("LSTM", 32, 100, 100, 1024),
    "diarisation": Layer("LSTM", 32, 589, 60, 128, layers=4, directions=2),
    "speech synthesis": Layer("LSTM", 1, 300, 640, 256, directions=2),
    "OCR": Layer("LSTM", 1, 128, 256, 256, directions=2),
    "forecasting": Layer("LSTM", 256, 96, 8, 64, layers=2),
    "hydrology": Layer("LSTM", 64, 365, 32, 256),
    "policy step": Layer("LSTM", 8, 1, 64, 256),
    "streaming step": Layer("LSTM", 1, 1, 128, 128),
    "transducer step": Layer("LSTM", 1, 1, 640, 640, layers=2),
    "projected": Layer("LSTM", 16, 30, 256, 1024, projection=256),
    "denoiser": Layer("GRU", 1, 100, 256, 256, layers=2),
    "text": Layer("GRU", 32, 40, 300, 256, directions=2),
}


def random_layers(count: int, most_flops: float) -> list[Layer]:
    """Seeded layers of every kind, with sizes drawn evenly on a log scale."""
    draw, layers = random.Random(0), list[Layer]()

    def size(least: int, most: int) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(most))))

    while len(layers) < count:
        kind = ("LSTM", "GRU", "projected", "LSTMCell", "GRUCell")[len(layers) % 5]
        layer = Layer(kind, size(1, 512), size(1, 1000), size(8, 1024), size(8, 1024))
        if kind == "projected":
            layer = layer._replace(kind="LSTM", projection=size(4, layer.hidden - 1))
        if not layer.is_cell():
            layer = layer._replace(
                layers=draw.choice([1, 1, 2, 3]),
                directions=draw.choice([1, 2]),
                batch_first=draw.choice([False, True]),
            )
        if layer.flops() <= most_flops:
            layers.append(layer)
    return layers


class Batch(NamedTuple):
    input: Tensor
    state: Any  # single steps continue from one, as they do in use; sequences start from zeros


def calling(module: nn.Module, layer: Layer) -> Callable[[Batch], Sequence[Tensor]]:
    def run_cell(batch: Batch) -> Sequence[Tensor]:
        state = batch.state
        for step in batch.input.unbind():
            state = module(step, state)
        return state[:1] if isinstance(state, tuple) else (state,)

    return run_cell if layer.is_cell() else lambda batch: module(*batch)[:1]


def contender(module: nn.Module, layer: Layer, batch: Batch, training: bool) -> Any:
    run = calling(module.train(training), layer)
    if not training:
        return passes(run, None)
    leaves = [batch.input, *module.parameters()]
    cotangent = torch.randn(run(batch)[0].shape, generator=torch.Generator().manual_seed(0))
    return passes(run, lambda _: (leaves, [cotangent]))


def converted(name: str, layer: Layer, training: bool, repeats: int | None = None) -> Workload:
    """`convert`'s result beside the stock layer. Short calls are repeated to fill a round."""
    stock = layer.stock()
    tokens = (layer.batch, layer.length) if layer.batch_first else (layer.length, layer.batch)
    batch = Batch(torch.randn(*tokens, layer.width).requires_grad_(training), None)
    if layer.length == 1:
        with torch.no_grad():
            state = stock(batch.input[0]) if layer.is_cell() else stock(batch.input)[1]
        batch = batch._replace(state=state)
    modules = {OURS: absa_kernels.convert(copy.deepcopy(stock)), STOCK: stock}
    contenders = {key: contender(each, layer, batch, training) for key, each in modules.items()}

    def check() -> None:
        assert_agree(contenders[OURS](batch), contenders[STOCK](batch))

    flops = layer.flops() * (3 if training else 1)
    repeats = repeats or max(round(min(5e9 / flops, 500 / layer.length**0.5)), 1)
    batches, tokens_each = [batch] * repeats, layer.batch * layer.length
    total = len(batches) * tokens_each, len(batches) * flops
    return Workload(f"{name}: {layer}", torch.device("cpu"), batches, contenders, check, *total)
