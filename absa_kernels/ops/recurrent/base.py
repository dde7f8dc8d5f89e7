"""What every fused layer and cell shares: being frozen, and being seen by PyTorch's other tools."""

import copy
import warnings
from typing import Any, ClassVar

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from absa_kernels.backends import internals


class Fused(nn.Module):
    """Comes before the stock class in the bases of a fused one."""

    _stock: ClassVar[Any]  # the class of PyTorch's that this one stands in for
    _gates: ClassVar[int]  # 4 for an LSTM, whose state is (h, c), and 3 for a GRU
    _subclass: ClassVar[Any] = None  # the user's class, if `convert` derived this one from it
    _frozen: torch.dtype | None = None  # the precision that `freeze` was given
    _packed: Any = None  # `frozen.Packed`, or None until a frozen module next runs
    _scripted = False

    def __setattr__(self, name: str, value: Any) -> None:
        # Both tools pick layers by their exact class, and mark those that they visit.
        if name == "qconfig":
            warnings.warn(
                f"PyTorch's quantisation passes over a converted {self._stock.__name__}: call "
                "absa_kernels.revert(model) first, or use absa_kernels.freeze(model, torch.int8)",
                stacklevel=2,
            )
        elif name == "ft_compute_sample_grad":
            raise RuntimeError(
                f"Opacus cannot find per-sample gradients of a converted {self._stock.__name__}: "
                "call absa_kernels.revert(model) before handing the model to it"
            )
        elif name == "batch_first":  # which the calls that a frozen module remembers depend on
            vars(self).pop("_packed", None)
        super().__setattr__(name, value)

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        vars(self).pop("_packed", None)
        return super()._apply(*arguments, **keywords)

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        vars(self).pop("_packed", None)
        super()._load_from_state_dict(*arguments, **keywords)

    def __prepare_scriptable__(self) -> "Fused":
        if isinstance(self, nn.RNNBase):
            self._update_flat_weights()
        self._scripted = True
        return self

    def __dir__(self) -> list[str]:
        """Shows the TorchScript methods only to `torch.jit.script`.

        If `torch.jit.trace` saw them, it would script the module too, and fail on its hooks.
        """
        return [n for n in super().__dir__() if self._scripted or not n.startswith("_script_")]


def wants_stock() -> bool:
    """Whether a tool is at work that knows only PyTorch's own recurrent operators."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return internals.jit_tracing() or torch.onnx.is_in_onnx_export()


def has_expanded_weights(module: Fused) -> bool:
    """Whether PyTorch is finding per-sample gradients, which it can for its own operators only."""
    return type(module._parameters.get("weight_hh_l0")).__name__ == "ExpandedWeight"


def call_in_fx(module: Fused, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Records the call as one node, as FX does for a stock layer.

    Unless the call needs the fused layer, the traced model gets a stock one with the same
    parameters. The tracer's root is copied for that, so the user's model stays as it is.
    """
    tracer = arguments[0].tracer
    path = tracer.path_of_module(module)
    if not path or module._subclass:  # which FX traces into, and fails to, with stock layers too
        return module._stock.forward(module, *arguments)
    keywords = {name: value for name, value in keywords.items() if value is not None}
    twin = _shallow_copy(module)
    for hooks in "_forward_hooks", "_forward_pre_hooks":  # FX has already traced them
        vars(twin)[hooks] = type(vars(module)[hooks])()
    if not keywords:
        make_stock(twin)
    parent = tracer.root = _shallow_copy(tracer.root)
    *parents, name = path.split(".")
    for each in parents:
        parent._modules[each] = _shallow_copy(parent._modules[each])
        parent = parent._modules[each]
    parent._modules[name] = twin
    arguments = arguments[:1] if arguments[1] is None else arguments
    return tracer.create_proxy("call_module", path, arguments, keywords)


def own_class(module: nn.Module) -> Any:
    """The module's class, apart from the one that `parametrize` derives for each module."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def set_own_class(module: nn.Module, new: Any) -> None:
    if is_parametrized(module):
        new = type(f"Parametrized{new.__name__}", (new,), dict(vars(type(module))))
    module.__class__ = new


def make_stock(module: Fused) -> None:
    """Gives the module back the class that it had, or would have had, without this package."""
    for name in "_frozen", "_packed", "_scripted":
        vars(module).pop(name, None)
    own = own_class(module)
    if "_stock" in vars(own) or "_subclass" in vars(own):  # and no subclass of one of ours
        set_own_class(module, own._subclass or own._stock)


def _shallow_copy(module: Any) -> Any:
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), _modules=copy.copy(module._modules))
    return twin
