"""What makes a module a fused layer, and how PyTorch's other tools see this package's own."""

import abc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

import torch
from torch import nn
from torch.nn.utils.parametrize import is_parametrized

from absa_kernels.backends import internals
from absa_kernels.ops.recurrent.cell import Cell


@dataclass(frozen=True, slots=True)
class Fusion:
    """The `_fusion` of each class that can run on the kernels, whether ours or PyTorch's."""

    cell: Cell
    stock: Any  # PyTorch's class
    forward: Callable[..., Any]  # PyTorch's own


# A layer's `_absa_kernels` is None if it is PyTorch's alone, and otherwise plain data, so that its
# pickle names nothing of ours. That is empty unless the layer is frozen. Copies may share it.
class Frozen(TypedDict):
    dtype: torch.dtype
    wider: dict[str, torch.dtype]  # exceptions, by names such as "weight_hh_l0"
    tied: bool  # whether a weight also belongs to a layer that is not frozen


STACKS: dict[int, Any] = {}  # each frozen layer's packed weights, by its id, while it lives


def is_fused(module: Any) -> bool:
    recurrent = isinstance(module, (nn.RNNBase, nn.RNNCellBase))
    return recurrent and hasattr(type(module), "_absa_kernels") and module._absa_kernels is not None


class _IncludingConverted(abc.ABCMeta):
    """A converted `nn.GRU` does all that our `GRU` does, so it counts as one. So do the others."""

    def __instancecheck__(cls, module: Any) -> bool:
        own = vars(cls).get("_fusion")
        converted = own and is_fused(module) and module._fusion is own
        return bool(converted) or super().__instancecheck__(module)


class Fused(nn.Module, metaclass=_IncludingConverted):
    """Comes before the stock class in the bases of one of ours."""

    _absa_kernels: Any = ()
    _scripted = False

    def __setattr__(self, name: str, value: Any) -> None:
        # Both tools pick layers by their exact class, and mark those that they visit.
        if name == "qconfig":
            warnings.warn(
                f"PyTorch's quantisation passes over absa_kernels.{type(self).__name__}: call "
                "absa_kernels.revert(model) first, or use absa_kernels.freeze(model, torch.int8)",
                stacklevel=2,
            )
        elif name == "ft_compute_sample_grad":
            raise RuntimeError(
                f"Opacus cannot find per-sample gradients of absa_kernels.{type(self).__name__}: "
                "call absa_kernels.revert(model) before handing the model to it"
            )
        super().__setattr__(name, value)

    def __prepare_scriptable__(self) -> "Fused":
        internals.stock_weights(self)  # which brings the list that TorchScript reads up to date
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


def call_in_fx(module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Records a call of one of our classes as one node, as FX does for a stock layer.

    Unless the call needs the fused layer, the traced model gets a stock one with the same
    parameters. The tracer's root is copied for that, so the user's model stays as it is.
    """
    tracer = arguments[0].tracer
    path = tracer.path_of_module(module)
    if not path or not isinstance(module, Fused):  # which FX traces into, as it would without us
        return module._fusion.forward(module, *arguments)
    keywords = {name: value for name, value in keywords.items() if value is not None}
    twin = internals.shallow_copy(module, hooks=False)  # FX has already traced them
    if not keywords:
        make_stock(twin)
    parent = tracer.root = internals.shallow_copy(tracer.root)
    *parents, name = path.split(".")
    for each in parents:
        child = internals.shallow_copy(parent.get_submodule(each))
        parent.add_module(each, child)
        parent = child
    parent.add_module(name, twin)
    arguments = arguments[:1] if arguments[1] is None else arguments
    return tracer.create_proxy("call_module", path, arguments, keywords)


def make_stock(module: Any) -> None:
    """Leaves a fused layer as it was, or would have been, without this package."""
    STACKS.pop(id(module), None)
    for name in "_absa_kernels", "_scripted":
        vars(module).pop(name, None)
    derived = is_parametrized(module)  # in which case it has a class of its own, under ours
    own = type(module).__bases__[0] if derived else type(module)
    if issubclass(own, Fused) and "_fusion" in vars(own):  # and it is no subclass of ours
        stock = module._fusion.stock
        if derived:
            stock = type(f"Parametrized{stock.__name__}", (stock,), dict(vars(type(module))))
        module.__class__ = stock
