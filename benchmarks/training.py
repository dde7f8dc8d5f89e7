"""Whole training steps of every model, beside the same model in stock PyTorch.

The batches are the first of an epoch on SemEval-2014's restaurants if ABSA_DATA names the corpora,
and otherwise on random sentences like them. Ours are assembled inside the timing; stock's are not.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import absa
from absa.data.datasets import encode
from absa.demo import stock
from absa.models.selection import load
from absa.training.loop import step
from absa.training.optimiser import optimising
from absa_kernels.diagnostics.timings.workload import (
    BATCHES,
    OURS,
    Workload,
    assert_agree,
    review_lengths,
)
from absa_kernels.ops.recurrent.inputs import Inputs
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
    x = Inputs._make(shapes[: len(Inputs._fields)])
    tokens, inputs, width, hidden = *x.input, *x.weight_hh
    return 2 * tokens * x.directions() * width * (hidden + (inputs if x.weight_ih else 0))


def product_flops(ours: nn.Module, batch: Any) -> int:
    """Of the LSTM and the linear layers in one step, counted as three times the forward pass."""
    formulas = {torch.ops.absa_kernels.lstm: lstm_flops}
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        ours(batch)
    return 3 * counter.get_total_flops()


@contextlib.contextmanager
def steps(name: str, device: torch.device) -> Iterator[Workload]:
    """Training steps of the model called `name`, under its paper's recipe."""
    terms = absa.MODELS[name].task == "term"
    changes: dict[str, Any] = {"recipe": "paper"}
    changes |= {"batch_size": 25} if terms else {}  # as PSS has it on restaurants
    classifier, settings = (
        absa.build(name, corpus(), **changes),
        absa.MODELS[name].settings(changes),
    )
    ours, weight = classifier.module.to(device), settings.penalty_weight
    models = {label: model.to(device) for label, model in peers(name, ours).items()}

    examples = load(corpus(), "train", absa.MODELS[name], settings).examples
    data = encode(examples, classifier.schema, absa.MODELS[name].task)
    batches = [
        b.to(device) for b in itertools.islice(data.batches(settings.batch_size, 0), BATCHES)
    ]
    pad: Any = stock_terms.pad if terms else stock.pad
    padded = [pad(batch) for batch in batches]
    stream = itertools.chain.from_iterable(
        itertools.islice(data.batches(settings.batch_size, 0), BATCHES) for _ in itertools.count()
    )

    def check() -> None:
        expected = absa.loss(ours.eval()(batches[0]), batches[0], weight)
        for model in models.values():
            assert_agree([model.eval()(padded[0], weight)], [expected])
            model.train()
        ours.train()

    def stock_step(model: Any) -> Callable[[int], Any]:
        kind = torch.optim.Adam if terms else torch.optim.Adagrad
        trained = [p for p in model.parameters() if p.requires_grad]
        optimiser = kind(trained, settings.learning_rate, fused=terms or device.type == "cpu")
        return lambda index: stock.step(model, padded[index], optimiser, weight)

    with optimising(ours, settings) as optimiser:
        contenders: dict[str, Any] = {
            OURS: lambda _: step(ours, next(stream).to(device), optimiser, weight),
            **{label: stock_step(model) for label, model in models.items()},
        }
        tokens = sum(len(batch.words) for batch in batches)
        title = f"{name}, batch {settings.batch_size}"
        flops = sum(product_flops(ours, batch) for batch in batches)
        yield Workload(title, device, range(BATCHES), contenders, check, tokens, flops)
