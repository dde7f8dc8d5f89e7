"""`attention_penalty` on the `triton` back end: one launch each way."""

import torch

from absa_kernels.backends.triton.launch import Launcher
from absa_kernels.core import plan
from absa_kernels.core.plan import Gradients, Names, Tensors, empty
from absa_kernels.layout.spans import bound
from absa_kernels.ops.penalty.op import Inputs
from absa_kernels.ops.penalty.triton.kernels import penalty_backward, penalty_forward


class Plan(plan.Plan[Inputs]):
    def __init__(self, x: Inputs) -> None:
        tokens = x.tokens()
        self.sentences = tokens.sentences
        queries, self.extent = x.weights.shape[-2:]
        given = (self.sentences, 1, 1), x.weights, (self.extent, queries)
        constants = tokens.stride is None, x.kind
        self.launch_forward = Launcher(penalty_forward, *given, constants)
        self.launch_backward = Launcher(penalty_backward, *given, constants)

    def forward(self, x: Inputs, keep: bool) -> Tensors:
        penalty = empty((self.sentences,), x.weights, torch.float32)
        if self.sentences:
            self.launch_forward((penalty, *x[:8]), bound(self.extent, x.max_length))
        return (penalty,)

    def backward(self, x: Inputs, saved: Tensors, grads: Tensors, wanted: Names) -> Gradients:
        if not self.sentences:  # so all of it is padding
            return {"weights": torch.zeros_like(x.weights)}
        d_weights = empty(x.weights.shape, x.weights)
        scratch = empty(x.weights.shape, x.weights, torch.float32)
        tensors = grads[0], d_weights, scratch, *x[:8]
        self.launch_backward(tensors, bound(self.extent, x.max_length))
        return {"weights": d_weights}
