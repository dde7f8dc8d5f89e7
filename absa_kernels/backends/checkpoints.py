"""Has a checkpoint that is not reentrant take the same routes when it runs again.

It raises unless both runs save the same tensors. But a call's route depends on the forced back end
and on any mode that watches it, and such a block may surround only one of the two passes. So the
function that a checkpoint runs again is wrapped, from the time that this package is first used.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from absa_kernels.backends import internals

Routes = Callable[[], contextlib.AbstractContextManager[None]]  # brings back those of some time


class _Onlooker(TorchFunctionMode):
    """Stands in for a mode that was open. No `TorchFunctionMode` stays open in backward."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        return function(*arguments, **keywords or {})


def _run(routes: Routes, intercepted: bool, recompute: Callable[..., Any], *arguments: Any) -> Any:
    if internals.recording():  # a tracer has to see every call
        return recompute(*arguments)
    with routes(), _Onlooker() if intercepted else contextlib.nullcontext():
        return recompute(*arguments)


@functools.cache
def follow(current_routes: Callable[[], Routes]) -> None:
    """An earlier checkpoint either holds no call of ours or is still open, so it gets these."""

    def as_now() -> Callable[..., Any]:
        return functools.partial(_run, current_routes(), internals.intercepting())

    def note(frame: Any, recompute: Callable[..., Any]) -> None:
        vars(frame)[internals.RECOMPUTE] = recompute
        frame._absa_kernels = None if internals.recording() else as_now()

    def wrapped(frame: Any) -> Callable[..., Any]:
        run, recompute = vars(frame).get("_absa_kernels", first), vars(frame)[internals.RECOMPUTE]
        return functools.partial(run, recompute) if run else recompute

    first = None if internals.recording() else as_now()
    setattr(internals.checkpoint_frame(), internals.RECOMPUTE, property(wrapped, note))
