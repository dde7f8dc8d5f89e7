"""Skips the Python of a public function, on a call that is like many before it.

Such a function checks its arguments, takes views of them, and calls ops. All of that follows from
the `replay.kind` of its arguments, so the views and calls are listed once, and compiled code makes
them. Autograd sees them as it would have.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor
from torch.overrides import handle_torch_function

from absa_kernels.backends import internals
from absa_kernels.core import replay
from absa_kernels.core.plan import Tensors

_STEPS = {"view", "expand", "flatten", "__getitem__", "sum"}  # of one tensor, which none saves


def record(function: Callable[[Any], Tensors], inputs: tuple[Any, ...]) -> replay.Recording | None:
    """As `replay.record`, for a function that leaves all of its kernels to ops."""
    trained = [
        i for i, each in enumerate(inputs) if isinstance(each, Tensor) and each.requires_grad
    ]
    if any(inputs[i].is_inference() for i in trained):
        return None  # its views have no gradient, unlike those of other tensors of its kind
    outline = _Outline(inputs)
    for index in trained:
        outline.inputs[index].requires_grad_()
    return outline.record(function)


def is_recording() -> bool:
    return any(isinstance(mode, _Outline) for mode in internals.function_modes())


def call_op(op: Any, eager: Callable[..., Tensors], x: tuple[Any, ...]) -> Tensors:
    """Makes the call one step of the recording that is under way."""
    return handle_torch_function(call_op, (), op, eager, x)


class _Outline(replay.Recorder):
    def call(self, name: str, function: Any, arguments: Sequence[Any]) -> Any:
        if function is call_op:
            return self._call_op(*arguments)
        if name not in _STEPS or replay.has_tensor(arguments[1:]):
            raise replay.Unrecordable
        self.add(function, self.operands(arguments), result := function(*arguments))
        return result

    def _call_op(self, op: Any, eager: Callable[..., Tensors], x: Any) -> Tensors:
        if not (prepared := op.replays.get(replay.kind(x))):
            raise replay.Unrecordable
        outputs = self.add(partial(op.repeat, prepared, eager), self.operands(x))
        results = prepared.forward(x)[: op.results]  # unseen by autograd, whose hooks may count
        for index, result in enumerate(results):
            if result is not None:
                result.requires_grad_(prepared.backwards is not None)
                self.add(operator.getitem, (outputs, (index,)), result)
        return results
