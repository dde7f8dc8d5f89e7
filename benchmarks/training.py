"""Whole epochs of `absa train` with its defaults, beside the same model in stock PyTorch.

The data is SemEval-2014's restaurants if ABSA_DATA names the corpora, and otherwise random ones
like them. Our batches are assembled, and sent to a GPU, inside the timing; stock's are not.
"""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import absa
from absa.demo import stock
from absa.models.corpus import Sources
from absa.settings import Settings
from absa.training.optimiser import optimising
from absa.training.run import Run
from absa.training.schedule import Stage
from absa_kernels.diagnostics.timings.workload import (
    BATCHES,
    OURS,
    Workload,
    assert_agree,
    review_lengths,
)
from absa_kernels.ops.recurrent.inputs import LSTMInputs
from benchmarks import stock_categories, stock_terms


@functools.cache
def corpus() -> list[absa.Sentence]:
    if folder := os.environ.get("ABSA_DATA"):
        return absa.read(Path(folder, "semeval14", "Restaurants_Train_v2.xml"))
    random, labels = np.random.default_rng(0), ["negative", "neutral", "positive"]
    frequencies = 1 / np.arange(3, 4500)  # Zipf's law, over a vocabulary of the corpus's size
    sentences = []
    for length in review_lengths(3000, batches=1)[0].tolist():
        words = random.choice(len(frequencies), length, p=frequencies / frequencies.sum())
        names = random.permutation(5)[: random.choice([1, 2, 3], p=[0.81, 0.16, 0.03])]
        aspects = [absa.Aspect(category=f"c{n}", label=str(random.choice(labels))) for n in names]
        first = int(random.integers(length))
        last = min(first + int(random.geometric(0.7)), length)
        aspects.append(absa.Aspect(span=(6 * first, 6 * last - 1), label=aspects[0].label))
        sentences.append(absa.Sentence(" ".join(f"w{word:04}" for word in words), aspects))
    return sentences


def peers(name: str, ours: Any) -> dict[str, nn.Module]:
    kind: Callable[..., nn.Module]
    if absa.MODELS[name].task == "term":
        return {"stock": getattr(stock_terms, type(ours).__name__)(ours)}
    kind = getattr(stock_categories, type(ours).__name__)
    if name == "gcae":
        return {"stock": kind(ours)}
    return {"stock, padded": kind(ours, packed=False), "stock, packed": kind(ours, packed=True)}


def lstm_flops(*shapes: Any, **_: Any) -> int:
    """From the shapes of a ragged call."""
    x = LSTMInputs._make(shapes[: len(LSTMInputs._fields)])
    tokens, inputs, width, hidden = *x.input, *x.weight_hh
    return 2 * tokens * x.directions() * width * (hidden + (inputs if x.weight_ih else 0))


def product_flops(ours: nn.Module, batch: Any) -> int:
    """Of the LSTM and the linear layers in one step, counted as three times the forward pass."""
    formulas = {torch.ops.absa_kernels.lstm: lstm_flops}
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        ours(batch)
    return 3 * counter.get_total_flops()


class StockSteps:
    """The recipe in `torch.optim`: fused where the device has that, and averaged by `foreach`."""

    def __init__(self, model: nn.Module, batches: list[Any], settings: Settings) -> None:
        self.model, self.batches, self.settings, self.count = model, batches, settings, 0
        self.weights = [p for p in model.parameters() if p.requires_grad]
        self.means = [p.detach().clone() for p in self.weights] if settings.averaging else []
        adam = settings.optimizer == "adam"
        kind = torch.optim.Adam if adam else torch.optim.Adagrad
        fused = adam or self.weights[0].is_cpu or None
        self.optimiser = kind(self.weights, settings.learning_rate, fused=fused)

    def __call__(self, index: int) -> Any:
        stock.step(self.model, self.batches[index], self.optimiser, self.settings.penalty_weight)
        self.count += 1
        if self.means:
            with torch.no_grad():
                weight = max(9 / (8 + self.count), 1 - self.settings.averaging)
                torch._foreach_lerp_(self.means, self.weights, weight)  # type: ignore[arg-type]


@dataclass(kw_only=True)
class Epochs(Workload):
    """Its batches are one epoch's. We run the trainer's own epoch, shuffled anew each time.

    On a GPU the peers take a sample of the batches, and their time is scaled to all of them.
    """

    epoch: Callable[[int], object]
    done: int = 0

    def warm_up(self) -> None:
        """On a CPU, `take_over` is enough. A GPU compiles and captures for each shape."""
        for _ in range(2 if self.device.type == "cuda" else 0):
            super().warm_up()

    def _round(self, name: str) -> float:
        return super()._round(name) * len(self.batches) / len(self._taken(name))

    def _taken(self, name: str) -> Sequence[int]:
        sampled = name != OURS and self.device.type == "cuda"
        return self.batches[:BATCHES] if sampled else self.batches

    def _run(self, name: str) -> None:
        if name != OURS:
            return super()._run(name)
        self.done += 1
        self.epoch(self.done)


@contextlib.contextmanager
def epochs(name: str, device: torch.device, vectors: bool = False) -> Iterator[Workload]:
    """An epoch of the model called `name`, after any warm-up of its penalty.

    With a file of word `vectors`, a multi-task model is narrower and leaves its words frozen.
    """
    random = np.random.default_rng(0)
    with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
        for word in absa.build(name, corpus()).schema.words[2:] if vectors else ():
            print(word, *random.normal(0, 0.3, 300).round(2), file=file)
        file.flush()
        run = Run(name, {}, Sources(corpus(), vectors=file.name if vectors else None), device)
    settings, data, trainer = run.config.settings, run.data["train"], run.stages.trainer
    ours, weight = run.stages.fresh(), settings.penalty_weight
    models = {label: model.to(device) for label, model in peers(name, ours).items()}

    rows = data.batch_rows(settings.batch_size, 0)
    batches = [data.batch(each).to(device) for each in rows]
    pad: Any = stock_terms.pad if absa.MODELS[name].task == "term" else stock.pad
    padded = [pad(batch) for batch in batches]

    def check() -> None:
        expected = absa.loss(ours.eval()(batches[0]), batches[0], weight)
        for model in models.values():
            assert_agree([model.eval()(padded[0], weight)], [expected])
            model.train()
        ours.train()

    with optimising(ours, settings) as optimiser:
        steps, stage = trainer.steps(ours, optimiser, data), Stage("", 1, penalty_weight=weight)
        epoch = functools.partial(trainer.epoch, steps, data, stage)
        contenders: dict[str, Any] = {
            OURS: lambda i: steps.run(data.batch(rows[i]), weight),
            **{label: StockSteps(model, padded, settings) for label, model in models.items()},
        }
        flops = product_flops(ours, batches[0]) * len(data.words) // len(batches[0].words)
        title = f"{name}{' with vectors' if vectors else ''}, batch {settings.batch_size}"
        sizes = len(data.words), flops
        yield Epochs(title, device, range(len(rows)), contenders, check, *sizes, epoch=epoch)
