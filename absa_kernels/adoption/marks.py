"""The mark of a converted layer, and the wrappers through which its class looks for it.

Converting marks an instance with plain data. The instance keeps its class, so quantisation and
`torch.load` take it. It gets no bound method, which a clone of its attributes would go on calling,
and which would keep it alive.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from absa_kernels import backends
from absa_kernels.backends import internals
from absa_kernels.ops.recurrent.base import STACKS, Frozen

Mark = Frozen | dict[str, Any] | None  # of a layer that is frozen, converted (empty) or neither
Call = Callable[..., Any]  # takes a module and its arguments; None leaves the call to its class


def mark_of(module: nn.Module) -> Any:
    return vars(module).get("_absa_kernels")


def set_mark(module: nn.Module, mark: Mark) -> None:
    if not internals.inside_function():  # a checkpoint that converts a layer goes on to call that
        backends.note_change(module, functools.partial(_as_it_was, _state_of(module)))
    forget(module)
    if mark is None:
        vars(module).pop("_absa_kernels", None)
    else:
        vars(module)["_absa_kernels"] = mark


def _state_of(module: nn.Module) -> tuple[type[nn.Module], Mark, bool]:
    """Reverting a layer may change its class too, and freezing it its mode."""
    return type(module), mark_of(module), module.training


@contextlib.contextmanager
def _as_it_was(state: tuple[type[nn.Module], Mark, bool], module: nn.Module) -> Iterator[None]:
    def become(kind: type[nn.Module], mark: Mark, training: bool) -> None:
        set_mark(module, mark)
        module.__class__, module.training = kind, training

    now = _state_of(module)
    become(*state)
    try:
        yield
    finally:
        become(*now)


def forget(module: nn.Module) -> None:
    """Drops its packed weights."""
    STACKS.pop(id(module), None)


@functools.cache
def divert(stock: Any, call: Call, method: str = "forward") -> None:
    """Has marked instances of a class try `call` first. Nothing changes for the others."""
    original = getattr(stock, method)

    def of_one(self: Any, input: Any) -> Any:  # passing `*arguments` on would cost twice as much
        if self._absa_kernels is None or (result := call(self, input)) is None:
            return original(self, input)
        return result

    def of_any(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._absa_kernels is None or (result := call(self, *arguments, **keywords)) is None:
            return original(self, *arguments, **keywords)
        return result

    takes_one = list(inspect.signature(original).parameters) == ["self", "input"]
    replace_forward(stock, of_one if takes_one else of_any, method)


def replace_forward(stock: Any, forward: Any, method: str = "forward") -> None:
    """`forward` can use no global: TorchScript compiles the source that it wraps in its globals."""
    original = getattr(stock, method)
    names = inspect.unwrap(original).__globals__
    forward = FunctionType(forward.__code__, names, None, forward.__defaults__, forward.__closure__)
    stock._absa_kernels = None
    setattr(stock, method, functools.wraps(original)(forward))


@functools.cache
def forget_when_rewritten(stock: Any) -> None:
    for name in internals.REWRITING:
        follow(stock, name, forget)
    _follow_optimisers()


@functools.cache
def _follow_optimisers() -> None:
    """A fused one's writes are not counted, and may be to a few values only."""

    def stepped(optimiser: Any, *_: Any) -> None:
        if torch.compiler.is_compiling() or not STACKS:
            return
        trained = {w for group in optimiser.param_groups for w in group["params"]}
        for layer in [packed.owner() for packed in list(STACKS.values())]:
            if layer is not None and any(
                w in trained and w.grad is not None for w in layer.parameters()
            ):
                forget(layer)

    register_optimizer_step_post_hook(stepped)


def follow(stock: Any, name: str, action: Callable[[Any], Any]) -> None:
    """Has `action(module)` run after each call of a method."""
    own = vars(stock).get(name)

    @functools.wraps(getattr(stock, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        original = own.__get__(self) if own else getattr(super(stock, self), name)
        result = original(*arguments, **keywords)
        action(self)
        return result

    setattr(stock, name, method)
