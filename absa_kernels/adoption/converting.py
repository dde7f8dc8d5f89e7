"""`convert` and `revert`. This is the one module that changes other people's layers.

A converted layer keeps its class, and gets a `forward` of its own. Its pickle is that of the stock
layer with one more entry of plain data, from which it is converted again as it is loaded.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from absa_kernels.backends import internals
from absa_kernels.layout.checks import Lengths
from absa_kernels.migration import SAVED, upgrade_layer
from absa_kernels.ops.recurrent.base import Fused, Fusion, is_fused, make_stock
from absa_kernels.ops.recurrent.calls import call_cell, call_layers
from absa_kernels.ops.recurrent.cells import GRUCell, LSTMCell
from absa_kernels.ops.recurrent.modules import GRU, LSTM

Model = TypeVar("Model", bound=nn.Module)

_FUSIONS = {fused._fusion.stock: fused._fusion for fused in (LSTM, GRU, LSTMCell, GRUCell)}
_RECURRENT_NAMES = {"RNN", "RNNCell", *(stock.__name__ for stock in _FUSIONS)}

# TorchScript compiles the source that our `forward` wraps, and looks its names up in this module.
_VF = internals.functions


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
            adopt(module, vars(module).pop(SAVED, None))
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
        if is_fused(module):
            _strip(vars(module))
            make_stock(module)
    return model


def adopt(module: Any, frozen: Any = None) -> None:
    """Puts one layer on the kernels, and freezes it if given the arguments of a `Frozen`."""
    kind = type(module)
    fusion = module._fusion if issubclass(kind, Fused) else _fusion_of(kind)
    if frozen:
        from absa_kernels.ops.recurrent.frozen import Frozen  # which loads the kernels

        frozen = Frozen(*frozen)
    vars(module)["_fusion"] = Fusion(fusion.cell, fusion.stock, frozen)
    methods = {"__getstate__": _getstate, internals.REPLICATE: _replicate}
    if kind.forward is fusion.stock.forward:
        methods["forward"] = _BRIDGES[fusion.stock].forward
    elif not issubclass(kind, Fused):
        _bridge(kind, fusion.stock)
    for name, method in methods.items():
        vars(module).setdefault(name, MethodType(method, module))


def _forward_of(stock: Any) -> Callable[..., Any]:
    """A `forward` that is PyTorch's own for any instance that is not converted."""

    def layers(
        self: Any,
        input: Tensor | PackedSequence,
        hx: Any = None,
        *,
        lengths: Lengths | None = None,
        max_length: int | None = None,
        resets: Tensor | None = None,
    ) -> Any:
        if "_fusion" in self.__dict__:
            return call_layers(self, input, hx, lengths, max_length, resets)
        if not (lengths is None and max_length is None and resets is None):
            raise TypeError("only a converted layer takes lengths, max_length and resets")
        return stock.forward(self, input, hx)

    def cell(self: Any, input: Tensor, hx: Any = None) -> Any:
        return (call_cell if "_fusion" in self.__dict__ else stock.forward)(self, input, hx)

    return functools.wraps(stock.forward)(layers if issubclass(stock, nn.RNNBase) else cell)


class _LSTMBridge(nn.LSTM):
    forward = _forward_of(nn.LSTM)


class _GRUBridge(nn.GRU):
    forward = _forward_of(nn.GRU)


class _LSTMCellBridge(nn.LSTMCell):
    forward = _forward_of(nn.LSTMCell)


class _GRUCellBridge(nn.GRUCell):
    forward = _forward_of(nn.GRUCell)


_BRIDGES: dict[Any, Any] = {
    bridge.__base__: bridge for bridge in (_LSTMBridge, _GRUBridge, _LSTMCellBridge, _GRUCellBridge)
}


def _bridge(subclass: Any, stock: Any) -> None:
    """Puts a bridge under a subclass, since its `super().forward` looks past the instance."""
    for each in reversed(subclass.__mro__):
        if stock in each.__bases__ and each is not _BRIDGES[stock]:
            each.__bases__ = tuple(_BRIDGES[stock] if b is stock else b for b in each.__bases__)


def _fusion_of(kind: Any) -> Fusion:
    return next(fusion for stock, fusion in _FUSIONS.items() if issubclass(kind, stock))


def _strip(state: dict[str, Any]) -> Any:
    """Takes what `adopt` added out of a module's attributes, and returns its argument."""
    ours = _getstate, _replicate, *(bridge.forward for bridge in _BRIDGES.values())
    for name in "__getstate__", internals.REPLICATE, "forward":
        if getattr(state.get(name), "__func__", None) in ours:  # and no wrapper of someone else's
            del state[name]
    fusion = state.pop("_fusion", None)
    return fusion and fusion.frozen and (fusion.frozen.dtype, fusion.frozen.wider)


def _getstate(module: Any) -> Any:
    kind: Any = type(module)
    state = dict(kind.__getstate__(module))
    state[SAVED] = _strip(state)
    return state


def _replicate(module: Any) -> Any:
    """`DataParallel` copies the attributes, which would leave a replica calling the original."""
    replica = getattr(type(module), internals.REPLICATE)(module)
    adopt(replica, _strip(vars(replica)))
    return replica


def _adopt_when_loaded(kind: Any) -> None:
    """`torch.load`'s allowlist lets a pickle name nothing of ours, so the class has to notice."""
    restore = kind.__setstate__

    @functools.wraps(restore)
    def setstate(module: nn.Module, state: dict[str, Any]) -> None:
        restore(module, state)
        if issubclass(type(module), Fused) or SAVED in vars(module):
            upgrade_layer(vars(module))
        if SAVED in vars(module):
            adopt(module, vars(module).pop(SAVED))

    kind.__setstate__ = setstate


_adopt_when_loaded(nn.RNNBase)
_adopt_when_loaded(nn.RNNCellBase)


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
    if not _reaches_super_forward(kind):
        return "its forward does not call super().forward"
    if hasattr(module, "_fusion"):
        return "it has an attribute _fusion, and so does a fused layer"
    if any(weight.is_complex() for weight in module.parameters()):
        return "its weights are complex"
    return None


def _reaches_super_forward(kind: Any) -> bool:
    """False for a subclass that has its own arithmetic, or calls the stock class by name."""
    if inspect.unwrap(kind.forward) in [stock.forward for stock in _FUSIONS]:
        return True
    members = [item for each in kind.__mro__ for item in vars(each).values()]
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, members)))
    return any({"super", "forward"} <= _names_in(method.__code__) for method in methods)


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*map(_names_in, filter(inspect.iscode, code.co_consts)))
