"""Time-major calls and single steps as `[B, L, I]` calls, for code that knows only that layout."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from absa_kernels.core import plan
from absa_kernels.core.plan import Tensors
from absa_kernels.ops.recurrent.inputs import Inputs


def inputs(x: Inputs) -> Inputs:
    input, h0, c0 = _turned(x, (x.input, x.h0, x.c0))
    (resets,) = _turned(x, (x.resets,))
    return x._replace(input=input, h0=h0, c0=c0, resets=resets, time_major=False)


def call(function: Callable[[Inputs], Sequence[Tensor]], x: Inputs) -> Sequence[Tensor]:
    """The results of `function`, which takes only batch-first and ragged calls, on any call."""
    if not (x.time_major or x.is_step()):
        return function(x)
    return _turned_back(x, function(inputs(x)))


class Plan(plan.Plan[Inputs]):
    """Runs a single step on the plan that a GPU's back end made for `inputs(x)`."""

    def __init__(self, inner: plan.Plan[Inputs]) -> None:
        self.inner = inner

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        outputs = self.inner.forward(inputs(x), keep)
        results = 2 + x.cell.has_c
        return *[y.clone() for y in _turned_back(x, outputs[:results])], *outputs[results:]

    def backward(
        self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        found = self.inner.backward(inputs(x), saved, _turned(x, grads), wanted)
        names = "input", "h0", "c0"
        return found | dict(zip(names, _turned_back(x, list(map(found.get, names))), strict=True))


def _turned(x: Inputs, tensors: Tensors) -> list[Any]:
    """A tensor with a row for each token, then states, in the batch-first layout."""
    tokens, *states = tensors
    if x.time_major:
        return [_transposed(tokens), *states]
    return [t if t is None else t.unsqueeze(int(i == 0)) for i, t in enumerate(tensors)]


def _turned_back(x: Inputs, tensors: Tensors) -> list[Any]:
    tokens, *states = tensors
    if x.time_major:
        return [_transposed(tokens), *states]
    return [t if t is None else t.squeeze(int(i == 0)) for i, t in enumerate(tensors)]


def _transposed(tokens: Tensor | None) -> Tensor | None:
    return None if tokens is None else tokens.transpose(0, 1).contiguous()
