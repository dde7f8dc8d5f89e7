"""A call's arguments as one list, and small calls that are cut from it."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import Tensor

from absa_kernels.backends.internals import tree_flatten, tree_leaves
from absa_kernels.ops.scan.graph import Level
from absa_kernels.ops.scan.guard import SCALARS, kinds
from absa_kernels.ops.scan.loop import Call

_NO_STATE = "its state is not float tensors with the batch first, such as zeros"


class Flat:
    """A call's input, state and context as one list."""

    def __init__(self, call: Call) -> None:
        self.call, self.steps, self.batch = call, call.steps, call.batch
        self.leaves, self.structure = tree_flatten(call[:3])
        inputs, states = len(tree_leaves(call.input)), len(tree_leaves(call.state))
        self.levels = [Level.TOKEN] * inputs + [Level.STEP] * states
        self.levels += [
            Level.SEQUENCE
            if isinstance(x, Tensor) and x.shape[:1] == (self.batch,)
            else Level.SHARED
            for x in self.leaves[inputs + states :]
        ]
        self.states = self.leaves[inputs : inputs + states]
        shared = [x for x, level in self.pairs() if level == Level.SHARED]
        self.shared = [x for x in shared if isinstance(x, Tensor)]
        self.settings = [x for x in shared if not isinstance(x, Tensor)]

    def pairs(self) -> Iterator[tuple[Any, Level]]:
        return zip(self.leaves, self.levels, strict=True)

    def refusal(self) -> str | None:
        fits = [
            isinstance(x, Tensor) and x.is_floating_point() and x.shape[:1] == (self.batch,)
            for x in self.states
        ]
        return None if fits and all(fits) else _NO_STATE

    def kind(self) -> Hashable:
        """All that a trace depends on, which the length and the size of the batch are not."""

        def described(x: Any, level: Level) -> Any:
            if not isinstance(x, Tensor):
                return (type(x), x) if isinstance(x, SCALARS) else id(x)
            return (
                level if level == Level.SHARED else (level, row_shape(x, level), x.dtype, x.device)
            )

        modes = torch.is_grad_enabled(), torch.get_default_dtype()
        return *modes, *kinds(self.shared), *itertools.starmap(described, self.pairs())

    def probe(self, steps: int, batch: int) -> list[Any]:
        """Leaves of that size, time first. They are copies of real tokens, so no padding."""
        call = self.call
        lengths = torch.full((self.batch,), self.steps) if call.lengths is None else call.lengths
        real = lengths.nonzero().flatten()
        rows = real[torch.arange(batch) % len(real)]
        time = torch.arange(steps)[:, None] % lengths[rows]

        def taken(x: Any, level: Level) -> Any:
            if level == Level.SHARED:
                return x
            index = (
                rows if level != Level.TOKEN else (rows, time) if call.batch_first else (time, rows)
            )
            return x.detach()[index].contiguous()

        return [*itertools.starmap(taken, self.pairs())]

    def first_step(self, batch: int) -> list[Any]:
        pairs = zip(self.probe(1, batch), self.levels, strict=True)
        return [x[0] if level == Level.TOKEN else x for x, level in pairs]


def row_shape(x: Tensor, level: Level) -> tuple[int, ...]:
    return x.shape[2 if level == Level.TOKEN else 1 :]
