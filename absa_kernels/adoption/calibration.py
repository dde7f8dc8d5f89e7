"""Finds the weights that a narrow type would harm, by running the user's example."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.adoption.converting import Layer, adopt
from absa_kernels.adoption.marks import forget, mark_of
from absa_kernels.backends import internals
from absa_kernels.ops.recurrent.base import STACKS, Frozen

TOLERANCE = 0.01  # relative RMS, on each tensor of the example's output

Matrix = tuple[str, str]  # the name of a layer, and that of a weight in both its directions
Wider = dict[str, dict[str, torch.dtype]]  # by those two names


def calibrate(
    model: nn.Module,
    layers: list[Layer],
    dtype: torch.dtype,
    example: Callable[..., Any],
    start: Wider,
) -> Wider:
    """The weights that need a wider type than `dtype`, those of `start` among them.

    The model is left as it was.
    """
    matrices = [(each.name, name) for each in layers for name in each.kind.matrices(each.module)]

    def by_layer(wider: dict[Matrix, torch.dtype]) -> Wider:
        found = {layer.name: dict(start.get(layer.name, {})) for layer in layers}
        for (layer, name), precision in wider.items():
            found[layer].setdefault(name, precision)
        return found

    def run(wider: dict[Matrix, torch.dtype]) -> list[Tensor]:
        for layer, own in zip(layers, by_layer(wider).values(), strict=True):
            if mark_of(layer.module) != (mark := Frozen(dtype=dtype, wider=own, tied=False)):
                adopt(layer, mark)  # and the others keep their packed weights
        return _output(model, example)

    def error(wider: dict[Matrix, torch.dtype]) -> float:
        return _error(run(wider), exact)

    with _restored(model, layers):
        floats = dict.fromkeys(matrices, torch.float32)
        exact = run(floats)
        if error(floats) > TOLERANCE / 10:
            raise ValueError("example must give the same output each time: reset any state in it")
        wider: dict[Matrix, torch.dtype] = {}
        harmed = error(wider) > TOLERANCE
        if not any(id(layer.module) in STACKS for layer in layers):
            raise ValueError("example must run this very model, eagerly and on the CPU")
        if harmed:
            alone = {m: error({k: v for k, v in floats.items() if k != m}) for m in matrices}
            ranked = sorted(matrices, key=alone.__getitem__, reverse=True)
            steps = (torch.int16, torch.float32) if dtype == torch.int8 else (torch.float32,)
            for precision, matrix in itertools.product(steps, ranked):
                wider[matrix] = precision
                if error(wider) <= TOLERANCE:
                    break
    return by_layer(wider)


@contextlib.contextmanager
def _restored(model: nn.Module, layers: list[Layer]) -> Iterator[None]:
    """Inside, the model is in `eval()` mode, so that running it changes no statistics."""
    modes = {module: module.training for module in model.modules()}
    before = [mark_of(layer.module) for layer in layers]
    try:
        model.eval()
        for layer in layers:
            forget(layer.module)
        yield
    finally:
        for module, training in modes.items():  # parents first, and by the method, which LoRA needs
            if module.training != training:
                module.train(training)
        for layer, mark in zip(layers, before, strict=True):
            adopt(layer, mark)


def bound(function: Callable[..., Any], model: nn.Module) -> Callable[[], Any]:
    """A user's function takes the model, or no argument."""
    try:
        inspect.signature(function).bind()
    except TypeError:
        return functools.partial(function, model)
    return function


def _output(model: nn.Module, example: Callable[..., Any]) -> list[Any]:
    """Every run draws the same random numbers."""
    with torch.no_grad(), torch.random.fork_rng([]):
        parts = list(_parts(bound(example, model)()))
    if not parts:
        raise ValueError("example must return the model's output")
    return parts


def _parts(output: Any) -> Iterator[Any]:
    """The tensors and the labels in an output. A list of numbers or of strings is one part."""
    if isinstance(output, Tensor):
        yield output.to_dense().clone()
    elif hasattr(output, "tolist"):
        yield from _parts(output.tolist())
    elif isinstance(output, (float, int, str)):
        yield from _parts([output])
    elif isinstance(output, (list, tuple)):
        leaves = internals.tree_leaves(output)
        if leaves and all(isinstance(leaf, float) for leaf in leaves):
            yield torch.tensor(leaves)
        elif leaves and all(isinstance(leaf, (int, str)) for leaf in leaves):
            yield leaves
        else:
            yield from itertools.chain.from_iterable(map(_parts, output))
    elif isinstance(output, Mapping):
        yield from itertools.chain.from_iterable(map(_parts, output.values()))
    elif dataclasses.is_dataclass(output):
        yield from _parts({f.name: getattr(output, f.name) for f in dataclasses.fields(output)})
    elif output is not None and not _is_cache(output):
        kind = type(output).__name__
        raise ValueError(f"example returned a {kind}: return the tensors or labels that it holds")


def _is_cache(output: Any) -> bool:
    """A Hugging Face model returns one beside its results, unless it is told not to."""
    return any(base.__module__ == "transformers.cache_utils" for base in type(output).__mro__)


def _error(found: list[Any], exact: list[Any]) -> float:
    """That of the worst part of the output."""
    return max(map(_part_error, found, exact)) if len(found) == len(exact) else 1.0


def _part_error(found: Any, exact: Any) -> float:
    """For labels it is the share that differ. Values that no weight affects do not count."""
    if isinstance(exact, list):
        same = sum(map(operator.eq, found, exact))
        return 1 - same / max(len(found), len(exact))
    if not isinstance(found, Tensor) or found.shape != exact.shape:
        return 1.0
    differs = (found != exact) & ~(found.isnan() & exact.isnan())  # which leaves masked logits out
    if not differs.any():
        return 0.0
    if not (exact.is_floating_point() or exact.is_complex()):
        return float(differs.float().mean())
    error = (found - exact)[differs].abs().double().norm() / exact[differs].abs().double().norm()
    return float(error.nan_to_num(1.0))
