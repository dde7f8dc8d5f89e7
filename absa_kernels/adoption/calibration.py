"""Finds the weights that a narrow type would harm, by running the user's example."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.adoption.converting import adopt
from absa_kernels.backends import internals

TOLERANCE = 0.01  # relative RMS, on each tensor of the example's output

Matrix = tuple[Any, str]  # a module, and the name of a weight in both its directions


def calibrate(
    model: nn.Module, layers: list[Any], dtype: torch.dtype, example: Callable[..., Any]
) -> dict[Any, dict[str, torch.dtype]]:
    """For each layer, the weights that need a wider type than `dtype`. The model is as it was."""
    matrices = [(layer, name) for layer in layers for name in _names(layer)]

    def run(wider: dict[Matrix, torch.dtype]) -> list[Tensor]:
        for layer, own in _by_layer(layers, wider).items():
            adopt(layer, (dtype, own))
        return _output(model, example)

    def error(wider: dict[Matrix, torch.dtype]) -> float:
        return _error(run(wider), exact)

    with _restored(model, layers):
        floats = dict.fromkeys(matrices, torch.float32)
        exact = run(floats)
        if error(floats) > TOLERANCE / 10:
            raise ValueError("example must give the same output each time: reset any state in it")
        wider: dict[Matrix, torch.dtype] = {}
        if error(wider) > TOLERANCE:
            alone = {m: error({k: v for k, v in floats.items() if k != m}) for m in matrices}
            ranked = sorted(matrices, key=alone.__getitem__, reverse=True)
            steps = (torch.int16, torch.float32) if dtype == torch.int8 else (torch.float32,)
            for precision, matrix in itertools.product(steps, ranked):
                wider[matrix] = precision
                if error(wider) <= TOLERANCE:
                    break
    return _by_layer(layers, wider)


def _names(layer: Any) -> list[str]:
    kinds = ("ih", "hh", "hr") if getattr(layer, "proj_size", 0) else ("ih", "hh")
    return [f"weight_{kind}_l{i}" for i in range(getattr(layer, "num_layers", 1)) for kind in kinds]


def _by_layer(layers: list[Any], wider: dict[Matrix, torch.dtype]) -> dict[Any, dict[str, Any]]:
    return {each: {n: p for (layer, n), p in wider.items() if layer is each} for each in layers}


@contextlib.contextmanager
def _restored(model: nn.Module, layers: list[Any]) -> Iterator[None]:
    """Inside, the model is in `eval()` mode, so that running it changes no statistics."""
    modes = {module: module.training for module in model.modules()}
    fusions = {layer: layer._fusion for layer in layers}
    try:
        model.eval()
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for layer, fusion in fusions.items():
            layer._fusion = fusion


def _output(model: nn.Module, example: Callable[..., Any]) -> list[Tensor]:
    """Every run draws the same random numbers."""
    try:
        arguments = inspect.signature(example).bind().args
    except TypeError:
        arguments = (model,)
    with torch.no_grad(), torch.random.fork_rng([]):
        leaves = internals.tree_leaves(example(*arguments))
    numbers = [x for x in leaves if hasattr(x, "shape") or isinstance(x, (int, float))]
    if not numbers:
        raise ValueError("example must return the model's output, as tensors, arrays or numbers")
    return [torch.as_tensor(each).clone() for each in numbers]


def _error(found: list[Tensor], exact: list[Tensor]) -> float:
    """That of the worst tensor. For labels and other integers it is the share that differ."""
    if [each.shape for each in found] != [each.shape for each in exact]:
        return 1.0
    errors = [0.0]
    for ours, wanted in zip(found, exact, strict=True):
        if wanted.is_floating_point() or wanted.is_complex():
            finite = wanted.isfinite()  # masked logits, for one, are not
            error = (ours - wanted)[finite].abs().double().norm()
            error = error / wanted[finite].abs().double().norm().clamp(min=1e-30)
        else:
            error = (ours != wanted).sum() / max(wanted.numel(), 1)
        errors.append(float(error.nan_to_num(1.0)))
    return max(errors)
