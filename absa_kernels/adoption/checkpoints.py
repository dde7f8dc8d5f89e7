"""Has a checkpoint that is not reentrant take the same routes when it runs again.

It raises unless both runs save the same tensors. But a call's route depends on the forced back end
and on any mode that watches it, and such a block may surround only one of the two passes.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch.utils.checkpoint  # noqa: F401
from torch.overrides import TorchFunctionMode

from absa_kernels import backends
from absa_kernels.backends import internals


class _Onlooker(TorchFunctionMode):
    """Stands in for a mode that was open. No `TorchFunctionMode` stays open in backward."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        return function(*arguments, **keywords or {})


def _as_now(recompute: Callable[..., Any]) -> Callable[..., Any]:
    forced, watchers, intercepted = backends.forced(), backends.watchers(), internals.intercepting()

    def again(*arguments: Any) -> Any:
        if internals.recording():  # a tracer has to see every call
            return recompute(*arguments)
        onlooker = _Onlooker() if intercepted else contextlib.nullcontext()
        with backends.routed_as(forced, watchers), onlooker:
            return recompute(*arguments)

    return again


def follow() -> None:
    frame = internals.checkpoint_frame()
    stock = frame.__init__

    @functools.wraps(stock)
    def initialise(self: Any, recompute: Any, *arguments: Any, **keywords: Any) -> None:
        stock(
            self, recompute if internals.recording() else _as_now(recompute), *arguments, **keywords
        )

    frame.__init__ = initialise
