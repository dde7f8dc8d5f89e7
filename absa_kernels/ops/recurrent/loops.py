"""The weights' gradients of a layer that is called on a few tokens at a time, as in a decoder.

Each such call would write a whole gradient for autograd to add up, which takes longer than all of
its arithmetic. So the calls only keep the factors of those products, until they have many rows.
They share one node of the graph, which autograd runs after the last of them to get the sums.

Importing this loads the CPU kernels.
"""

import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from absa_kernels.backends import internals
from absa_kernels.core import autograd
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.ops.linear import op as linear
from absa_kernels.ops.linear.native import absa_linear_backward
from absa_kernels.ops.recurrent.inputs import Inputs

_WEIGHTS = "weight_ih", "bias_ih", "weight_hh", "bias_hh"
_MOST_ROWS = 512  # that wait for their product; more would gain little, and undo a checkpoint


class _Sums:
    """The weights' gradients in one backward pass. It owns them, so they go even if it fails."""

    def __init__(self, weights: Tensors) -> None:
        self.shapes: list[Any] = [w if w is None else w.shape for w in weights]
        self.clear()

    def clear(self) -> None:
        self.inputs: list[Tensor] = []
        self.factors: list[Tensor] = []
        self.rows = 0
        self.totals: Tensors = [None] * len(_WEIGHTS)

    def add(self, input: Tensor, factors: Tensor) -> None:
        self.inputs.append(input.clone())  # a hook may write to it before it is multiplied
        self.factors.append(factors)
        self.rows += len(factors)
        if self.rows >= _MOST_ROWS:
            self.totals = self.take()

    def take(self) -> Tensors:
        """The sums so far. It then starts from none."""
        inputs, factors, totals = self.inputs, self.factors, self.totals
        self.clear()
        if not inputs:
            return totals
        (columns, width), bias_ih, (_, hidden), bias_hh = self.shapes
        input = torch.cat([each.reshape(-1, width) for each in inputs])
        d_gates, previous = torch.cat(factors).tensor_split([-hidden], 1)
        found = (
            *_gradients(input, d_gates[:, :columns], bias_ih is not None),
            *_gradients(previous, d_gates[:, -columns:], bias_hh is not None),
        )
        return [x if old is None else old.add_(x) for old, x in zip(totals, found, strict=True)]


class _Loop:
    """What the calls on some weights share. It lives as long as one of their nodes does."""

    def __init__(self, weights: Tensors, stamp: object) -> None:
        self.stamp, self.weights = stamp, weights  # which keeps their ids taken
        self.sums = weakref.WeakValueDictionary[int, _Sums]()  # by backward pass
        self.link = _products(self.sums, *weights)

    def add(self, input: Tensor, factors: Tensor) -> None:
        if (sums := self.sums.get(internals.backward_pass())) is None:
            sums = self.sums[internals.backward_pass()] = _Sums(self.weights)
            internals.after_pass(sums.clear)
        sums.add(input, factors)


_loops: weakref.WeakValueDictionary[int, _Loop] = weakref.WeakValueDictionary()


def call(op: Any, *arguments: Any) -> Tensors:
    """Stands in for the op's `autograd.Function`, on one direction of float32 without lengths."""
    x, prepared = arguments[-2:]
    weights = x.weight_ih, x.bias_ih, x.weight_hh, x.bias_hh
    if not (
        prepared.backend == "native" and internals.after_pass and all(map(_is_trained, weights))
    ):
        return op.eager(*arguments)
    stamp = [w if w is None else (id(w), w.data_ptr(), w.shape) for w in weights]
    loop = _loops.get(id(x.weight_hh))
    if loop is None or loop.stamp != stamp:
        loop = _loops[id(x.weight_hh)] = _Loop(weights, stamp)
    return _step(op)(*arguments[:-2], loop.link, loop, x, prepared)


def _is_trained(weight: Tensor | None) -> bool:
    return weight is None or (type(weight) is nn.Parameter and weight.requires_grad)


@functools.cache
def _step(op: Any) -> Callable[..., Tensors]:
    """A Function of `(*differentiable inputs, link, loop, x, prepared)`.

    It takes the weights too, and gives their gradients itself if those are differentiated.
    """
    run_forward, run_backward = autograd.passes(op, functools.partial(_differentiate, op))

    def forward(ctx: Any, *arguments: Any) -> Tensors:
        ctx.loop = arguments[-3]
        return run_forward(ctx, *arguments)

    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        *found, input, factors = run_backward(ctx, *grads)
        if factors is not None:
            ctx.loop.add(input, factors)
        return *found, None, None, None, None

    return autograd.as_function("_Step", forward, backward)


def _differentiate(op: Any, ctx: Any, tensors: Tensors, grads: Tensors) -> Tensors:
    """The inputs' gradients, then the input and the factors if the weights' were left out."""
    kept: list[Tensor | None] = [None, None]

    def run(plan: Any, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        wanted = [name for name in wanted if name not in _WEIGHTS]
        found = op.run_backward(plan, x, saved, grads, [*wanted, "factors"])
        kept[:] = x.input, found["factors"]
        return found

    idle = all(grad is None for grad in grads)
    found = autograd.differentiate(
        op, ctx, tensors, grads, op.run_backward if idle else run, ctx.prepared.plan
    )
    return *found, *kept


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sums: Mapping[int, _Sums], *weights: Any) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.sums = sums
        return weights[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor | None) -> tuple[Tensor | None, ...]:
        sums = ctx.sums.get(internals.backward_pass())
        return None, *(sums.take() if sums else [None] * len(_WEIGHTS))


def _gradients(input: Tensor, d_output: Tensor, biased: bool) -> tuple[Tensor, Tensor | None]:
    """Those of a linear layer's weight and bias."""
    (rows, width), columns = input.shape, d_output.shape[1]
    d_weight, d_bias = empty((columns, width), input), empty((columns,), input) if biased else None
    x = linear.Inputs(input.contiguous(), d_weight, None)  # the weight itself is not read
    found = {"weight": d_weight} | ({"bias": d_bias} if d_bias is not None else {})
    absa_linear_backward(rows, width, columns, x, d_output.contiguous(), found)
    return d_weight, d_bias


_products = internals.bare_apply(_Products)
