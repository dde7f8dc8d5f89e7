"""`convert` and `revert`. This is the one module that changes other people's layers.

Converting marks an instance with plain data, and PyTorch's four classes learn to look for the mark.
The instance keeps its class, so quantisation and `torch.load` take it. It gets no bound method,
which a clone of its attributes would go on calling, and which would keep it alive.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch import nn

from absa_kernels.backends import internals
from absa_kernels.migration import upgrade_layer
from absa_kernels.ops.recurrent.base import STACKS, Frozen, Fusion, is_fused, make_stock
from absa_kernels.ops.recurrent.calls import call_cell, call_layers
from absa_kernels.ops.recurrent.cells import GRUCell, LSTMCell
from absa_kernels.ops.recurrent.modules import GRU, LSTM

Model = TypeVar("Model", bound=nn.Module)

_FUSIONS = {fused._fusion.stock: fused._fusion for fused in (LSTM, GRU, LSTMCell, GRUCell)}
_RECURRENT_NAMES = {"RNN", "RNNCell", *(stock.__name__ for stock in _FUSIONS)}
_BASES = nn.RNNBase, nn.RNNCellBase  # of PyTorch's classes and of ours


def convert(model: Model) -> Model:
    """Puts every `nn.LSTM`, `nn.GRU`, `nn.LSTMCell` and `nn.GRUCell` in `model` on the kernels.

    The modules stay the same objects of the same classes, so their parameters, hooks,
    parametrizations and optimisers carry on, and other code takes them for what they were.

    Args:
        model: any module, or one such layer. It is changed in place.

    Returns:
        `model`.

    Warns:
        UserWarning: names each recurrent layer that was left alone, and says why.

    Example:
        >>> model = absa_kernels.convert(torch.nn.Sequential(torch.nn.GRU(4, 3)))
        >>> type(model[0]) is torch.nn.GRU, isinstance(model[0], absa_kernels.GRU)
        (True, True)
    """
    left = []
    for name, module in _named_modules(model):
        if is_fused(module):
            continue
        if reason := _obstacle(module):
            left.append(f"{name or 'the model'} ({type(module).__name__}): {reason}")
        elif isinstance(module, tuple(_FUSIONS)):
            adopt(module)
    if left:
        warnings.warn("absa_kernels left these layers alone:\n  " + "\n  ".join(left), stacklevel=2)
    return model


def revert(model: Model) -> Model:
    """Undoes `convert` and `freeze`: every fused layer in `model` becomes PyTorch's own.

    Args:
        model: any module, or one fused layer. It is changed in place, as by `convert`.

    Returns:
        `model`.

    Example:
        >>> type(absa_kernels.revert(absa_kernels.LSTM(4, 3))) is torch.nn.LSTM
        True
    """
    for _, module in _named_modules(model):
        if isinstance(module, _BASES):
            make_stock(module)
    return model


def adopt(module: nn.Module, frozen: Frozen | None = None) -> None:
    """Puts one layer on the kernels."""
    _teach_stock_classes()
    vars(module)["_absa_kernels"] = frozen or {}
    STACKS.pop(id(module), None)


@functools.cache
def _teach_stock_classes() -> None:
    """Nothing changes for an instance that is not marked."""
    for stock, fusion in _FUSIONS.items():
        stock.forward, stock._fusion, stock._absa_kernels = _forward(fusion), fusion, None
    for base in _BASES:
        for name in internals.REWRITING:
            _follow(base, name, lambda module: STACKS.pop(id(module), None))


def _forward(fusion: Fusion) -> Callable[..., Any]:
    stock, fused_layers, fused_cell = fusion.stock.forward, call_layers, call_cell

    def layers(self: Any, input: Any, hx: Any = None, **more: Any) -> Any:
        if self._absa_kernels is None:
            return stock(self, input, hx, **more)
        return fused_layers(self, input, hx, **more)

    def cell(self: Any, input: Any, hx: Any = None) -> Any:
        return stock(self, input, hx) if self._absa_kernels is None else fused_cell(self, input, hx)

    # TorchScript compiles the source that a function wraps, but with the wrapper's globals.
    own: Any = layers if issubclass(fusion.stock, nn.RNNBase) else cell
    own = FunctionType(
        own.__code__, fusion.forward.__globals__, None, own.__defaults__, own.__closure__
    )
    return functools.wraps(stock)(own)


def _follow(kind: Any, name: str, action: Callable[[Any], Any]) -> None:
    """Has `action(module)` run after each call of a method."""
    own = vars(kind).get(name)

    @functools.wraps(getattr(kind, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        original = own.__get__(self) if own else getattr(super(kind, self), name)
        result = original(*arguments, **keywords)
        action(self)
        return result

    setattr(kind, name, method)


def _notice_loaded(module: Any) -> None:
    """`torch.load`'s allowlist lets a pickle name nothing of ours that could do this."""
    if getattr(module, "_absa_kernels", None) is not None:
        upgrade_layer(vars(module))
    if "_absa_kernels" in vars(module):
        _teach_stock_classes()


for _base in _BASES:
    _follow(_base, "__setstate__", _notice_loaded)


def _named_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return list(model.named_modules())


def _obstacle(module: nn.Module) -> str | None:
    """Why a recurrent layer cannot be converted. None for one that can, and for other modules."""
    kind = type(module)
    if isinstance(module, torch.jit.ScriptModule):
        compiled = getattr(module, "original_name", None) in _RECURRENT_NAMES
        return "it is compiled by TorchScript" if compiled else None
    if kind.__module__.startswith("torch.ao.") and kind.__name__ in _RECURRENT_NAMES:
        return "it is quantised; freeze(model, torch.int8) takes the float model"
    if not isinstance(module, tuple(_FUSIONS)):
        recurrent = isinstance(module, (nn.RNNBase, nn.RNNCellBase))
        return "there are kernels for LSTMs and GRUs only" if recurrent else None
    if "forward" in vars(module):
        return "its forward has been replaced on the instance"
    if not _reaches_stock_forward(kind):
        return "its forward does not call PyTorch's"
    if getattr(kind, "permute_hidden", None) not in (
        None,
        nn.LSTM.permute_hidden,
        nn.GRU.permute_hidden,
    ):
        return "it has a permute_hidden of its own"
    if not isinstance(getattr(module, "_fusion", None), Fusion | None):
        return "it has an attribute _fusion, and so does a fused layer"
    if any(weight.is_complex() for weight in module.parameters()):
        return "its weights are complex"
    return None


def _reaches_stock_forward(kind: Any) -> bool:
    """False for a subclass that has its own arithmetic."""
    if kind.forward in [stock.forward for stock in _FUSIONS]:
        return True
    own = [each for each in kind.__mro__ if not each.__module__.startswith("torch.nn.")]
    members = [item for each in own for item in vars(each).values()]
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, members)))
    return any("forward" in _names_in(method.__code__) for method in methods)


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*map(_names_in, filter(inspect.iscode, code.co_consts)))
