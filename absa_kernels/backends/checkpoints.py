"""Has a checkpoint take the same routes when it runs again.

Another route may draw other masks, and a checkpoint that is not reentrant raises unless both runs
save the same tensors. But a call's route depends on the forced back end, on any mode that watches
it, and on whether its layer is converted, and each of those may change between the two passes. So
the function that a checkpoint runs again is wrapped, from the time that this package is first used.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, MutableMapping
from functools import cache, partial
from typing import Any

from torch.overrides import TorchFunctionMode

from absa_kernels.backends import internals

Context = contextlib.AbstractContextManager[None]
Routes = Callable[[], Context]  # brings back those of some time
Former = Callable[[Any], Context]  # brings back a layer's state of some time


class _Onlooker(TorchFunctionMode):
    """Stands in for a mode that was open. No `TorchFunctionMode` stays open in backward."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        return function(*arguments, **keywords or {})


class _Rerun(threading.local):
    adds_gradients = False


_rerun = _Rerun()


def adds_gradients() -> bool:
    """Whether this is a reentrant checkpoint's second run. Its first was under `no_grad`."""
    return _rerun.adds_gradients


class _Moment:
    """The time at which a checkpoint first ran."""

    def __init__(self, routes: Routes) -> None:
        self.routes, self.intercepted = routes, internals.intercepting()
        self.in_rerun = adds_gradients()
        self.changed: MutableMapping[Any, Former] = weakref.WeakKeyDictionary()
        _moments[id(self)] = self

    def run(self, reentrant: bool, recompute: Callable[..., Any], *arguments: Any) -> Any:
        if internals.recording():  # a tracer has to see every call
            return recompute(*arguments)
        with self.routes(), contextlib.ExitStack() as stack:
            stack.callback(setattr, _rerun, "adds_gradients", adds_gradients())
            _rerun.adds_gradients = reentrant or self.in_rerun
            for layer, former in list(self.changed.items()):
                stack.enter_context(former(layer))
            with _Onlooker() if self.intercepted else contextlib.nullcontext():
                return recompute(*arguments)


_moments: weakref.WeakValueDictionary[int, _Moment] = weakref.WeakValueDictionary()


def note_change(layer: Any, former: Former) -> None:
    """Has the checkpoints that have run so far use the layer as it was."""
    for reference in _moments.valuerefs():  # a copy, since other threads may be adding some
        if moment := reference():
            moment.changed.setdefault(layer, former)


@cache
def follow(current_routes: Callable[[], Routes]) -> None:
    """An earlier checkpoint either holds no call of ours or is still open, so it gets these."""

    def now() -> _Moment | None:
        return None if internals.recording() else _Moment(current_routes())

    def note(name: str, holder: Any, recompute: Callable[..., Any]) -> None:
        vars(holder).update({name: recompute, "_absa_kernels": now()})

    def wrapped(name: str, reentrant: bool, holder: Any) -> Callable[..., Any]:
        moment, recompute = vars(holder).get("_absa_kernels", first), vars(holder)[name]
        return partial(moment.run, reentrant, recompute) if moment else recompute

    first = now()
    for kind, name, reentrant in internals.recompute_holders():
        setattr(kind, name, property(partial(wrapped, name, reentrant), partial(note, name)))
