"""A large `linear` that leaves out its weight's gradient in a pass that does not ask for it.

Saliency maps and adversarial training call `autograd.grad(loss, input)`. PyTorch's own operators
then skip the weights, but `needs_input_grad` still lists them. Asking autograd can take tens of
microseconds, so only a large product does.
"""

from typing import Any

from torch import Tensor

from absa_kernels.backends import internals
from absa_kernels.core import autograd
from absa_kernels.core.plan import Gradients, Tensors
from absa_kernels.ops.linear.op import Inputs, linear_op

LEAST_WORK = 1 << 26  # multiply-adds


def sparing_linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For a call that `suits_kernels`, and whose shapes fit."""
    return linear_op(Inputs(input, weight, bias), _apply)[0]


def wants_weight(ctx: Any) -> bool:
    """For a Function whose second argument is the weight."""
    return ctx.needs_input_grad[1] and internals.pass_reaches(ctx, 1)


def _forward(ctx: Any, *arguments: Any) -> Tensors:
    x, ctx.prepared = arguments[-2:]
    outputs = (*linear_op.run(ctx.prepared.plan, Inputs._make(x), True),)
    autograd.save(linear_op, ctx, x, outputs)
    return outputs


def _backward(ctx: Any, *grads: Tensor | None) -> Tensors:
    def run(plan: Any, x: Inputs, saved: Tensors, grads: Tensors, wanted: Any) -> Gradients:
        wanted = [name for name in wanted if name != "weight" or wants_weight(ctx)]
        return linear_op.run_backward(plan, x, saved, grads, wanted)

    ctx.described, plan = ctx.prepared.described, ctx.prepared.plan
    return *autograd.differentiate(linear_op, ctx, ctx.saved_tensors, grads, run, plan), None, None


_apply = autograd.as_function("SparingLinear", _forward, _backward)
