"""`convert` and `revert`: one line that puts a model's recurrent layers on the kernels, or back."""

import functools
import inspect
import warnings
from typing import Any, TypeVar

import torch
from torch import nn

from absa_kernels.ops.recurrent.base import Fused, make_stock, own_class, set_own_class
from absa_kernels.ops.recurrent.cells import GRUCell, LSTMCell
from absa_kernels.ops.recurrent.modules import GRU, LSTM

Model = TypeVar("Model", bound=nn.Module)

_FUSED: dict[Any, Any] = {fused._stock: fused for fused in (LSTM, GRU, LSTMCell, GRUCell)}
_RECURRENT_NAMES = {"RNN", "RNNCell", *(stock.__name__ for stock in _FUSED)}
_RESERVED = {"_stock", "_gates", "_subclass", "_frozen", "_packed", "_scripted"}  # by `Fused`


class _LSTMForSubclasses(LSTM, nn.LSTM):
    """Goes between `nn.LSTM` and a subclass, so that its `super().forward` reaches the kernels."""


def convert(model: Model) -> Model:
    """Puts every `nn.LSTM`, `nn.GRU`, `nn.LSTMCell` and `nn.GRUCell` in `model` on the kernels.

    The modules stay the same objects, so their parameters, hooks, parametrizations and optimisers
    carry on. An instance of a subclass stays one, and keeps its own `forward`.

    Args:
        model: any module, or one such layer. It is changed in place.

    Returns:
        `model`.

    Warns:
        UserWarning: names each recurrent layer that was left alone, and says why.

    Example:
        >>> model = absa_kernels.convert(torch.nn.Sequential(torch.nn.GRU(4, 3)))
        >>> isinstance(model[0], absa_kernels.GRU)
        True
    """
    left = []
    for name, module in _named_modules(model):
        if isinstance(module, Fused):
            continue
        if reason := _obstacle(module):
            left.append(f"{name or 'the model'} ({type(module).__name__}): {reason}")
        elif isinstance(module, tuple(_FUSED)):
            own = own_class(module)
            set_own_class(module, _FUSED.get(own) or _derived_from(own))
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
        if isinstance(module, Fused):
            make_stock(module)
            if isinstance(module, nn.RNNBase):
                module._init_flat_weights()
    return model


def _named_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return list(model.named_modules())


def _obstacle(module: nn.Module) -> str | None:
    """Why a recurrent layer cannot be converted. None for one that can, and for other modules."""
    own = own_class(module)
    if isinstance(module, torch.jit.ScriptModule):
        compiled = getattr(module, "original_name", None) in _RECURRENT_NAMES
        return "it is compiled by TorchScript" if compiled else None
    if own.__module__.startswith("torch.ao.") and own.__name__ in _RECURRENT_NAMES:
        return "it is quantised; freeze(model, torch.int8) takes the float model"
    if not isinstance(module, tuple(_FUSED)):
        recurrent = isinstance(module, (nn.RNNBase, nn.RNNCellBase))
        return "there are kernels for LSTMs and GRUs only" if recurrent else None
    if "forward" in vars(module):
        return "its forward has been replaced on the instance"
    if not _reaches_super_forward(own):
        return "its forward does not call super().forward"
    if taken := _RESERVED.intersection(dir(module)):
        return f"it has an attribute {min(taken)}, and so does the fused layer"
    if any(weight.is_complex() for weight in module.parameters()):
        return "its weights are complex"
    if own not in _FUSED:
        try:
            _derived_from(own)
        except Exception as error:  # from the user's `__init_subclass__` or metaclass
            return f"its class cannot be subclassed ({error})"
    return None


def _reaches_super_forward(kind: Any) -> bool:
    """False for a subclass that has its own arithmetic, or calls the stock class by name."""
    if kind.forward in [stock.forward for stock in _FUSED]:
        return True
    members = [item for each in kind.__mro__ for item in vars(each).values()]
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, members)))
    return any({"super", "forward"} <= _names_in(method.__code__) for method in methods)


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*map(_names_in, filter(inspect.iscode, code.co_consts)))


@functools.cache
def _derived_from(subclass: Any) -> Any:
    """A class that is both the user's and fused. It pickles by the name of the user's."""
    fused = next(fused for stock, fused in _FUSED.items() if issubclass(subclass, stock))

    def reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _new_derived, (subclass,), module.__getstate__()

    members = {"_subclass": subclass, "__module__": subclass.__module__, "__reduce_ex__": reduce}
    bases = subclass, _LSTMForSubclasses if fused is LSTM else fused
    return type(subclass)(subclass.__name__, bases, members)


def _new_derived(subclass: Any) -> Any:
    """Pickles name this function."""
    return object.__new__(_derived_from(subclass))
