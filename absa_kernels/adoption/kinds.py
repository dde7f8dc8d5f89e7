"""The kinds of layer that `convert` and `freeze` take. To add one, add it to `KINDS`."""

import functools
import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from absa_kernels.adoption import (
    attention,
    convolution,
    elementwise,
    encoder_layer,
    feed_forward,
    huggingface,
    marks,
    packing,
    products,
)
from absa_kernels.backends import internals
from absa_kernels.ops.recurrent.arguments import weights_of
from absa_kernels.ops.recurrent.base import Fusion, is_fused
from absa_kernels.ops.recurrent.calls import call_cell, call_layers
from absa_kernels.ops.recurrent.cells import GRUCell, LSTMCell
from absa_kernels.ops.recurrent.modules import GRU, LSTM
from absa_kernels.ops.scan import module as scan

_STATE = re.compile(r"(prev_|last_)?(h[cx0]?|hidden|carry|(hidden_)?states?)(_prev|_tm1)?")


class Kind:
    """The instances of some classes, which go by their full names so that none is imported."""

    def __init__(self, name: str, call: marks.Call, *classes: str) -> None:
        self.name, self.call, self.classes = name, call, classes

    def stock(self, module: nn.Module) -> Any:
        """The one of the classes that `module` belongs to, or None."""
        bases = type(module).__mro__
        return next((c for c in bases if f"{c.__module__}.{c.__name__}" in self.classes), None)

    def includes(self, module: nn.Module) -> bool:
        return self.stock(module) is not None

    def obstacle(self, module: nn.Module) -> str | None:
        """Why it cannot be converted."""
        if "forward" in vars(module):
            return "its forward has been replaced on the instance"
        if not _reaches_forward(type(module), stock := self.stock(module)):
            owner = "PyTorch" if stock.__module__.startswith("torch.") else stock.__name__
            return f"its forward does not call {owner}'s"
        return None

    def teach(self, module: nn.Module) -> None:
        """Has its class look for the mark."""
        marks.divert(self.stock(module), self.call)

    def matrices(self, module: Any) -> Sequence[str]:
        """The names of the weights that `freeze` packs, each of which has its own precision."""
        return ()

    def pack(self, module: Any) -> None:
        """Packs them now, if that need not wait for a call."""


class Linear(Kind):
    def __init__(self, call: marks.Call, stock: str, *, transposed: bool) -> None:
        super().__init__("linear", call, stock)
        self.transposed = transposed

    def teach(self, module: nn.Module) -> None:
        super().teach(module)
        marks.forget_when_rewritten(self.stock(module))

    def matrices(self, module: Any) -> Sequence[str]:
        own = internals.own_parameters(module, "weight", "bias")
        return ("weight",) if own and packing.is_worth_packing(self._weight(module)) else ()

    def pack(self, module: Any) -> None:
        packing.packed(
            module, packing.Factor("weight", "weight", self._weight(module), module.bias)
        )

    def _weight(self, module: Any) -> Any:
        return module.weight.T if self.transposed else module.weight


class Multihead(Kind):
    def teach(self, module: nn.Module) -> None:
        super().teach(module)
        marks.forget_when_rewritten(nn.MultiheadAttention)

    def matrices(self, module: Any) -> Sequence[str]:
        weights = attention.input_weights(module)
        worth = any(packing.is_worth_packing(weight, overhead=2) for weight in weights)
        return ("in_proj_weight",) if worth else ()  # which a call packs whole or in parts


class TransformerLayer(Kind):
    def __init__(self) -> None:
        names = (f"torch.nn.modules.transformer.Transformer{x}coderLayer" for x in ("En", "De"))
        super().__init__("transformer layer", feed_forward.call_block, *names)

    def teach(self, module: nn.Module) -> None:
        if not hasattr(stock := self.stock(module), internals.FEED_FORWARD):
            return
        marks.divert(stock, self.call, internals.FEED_FORWARD)
        if stock is nn.TransformerEncoderLayer:
            marks.divert(stock, encoder_layer.call_encoder_layer)


class Depthwise(Kind):
    def __init__(self) -> None:
        super().__init__("convolution", convolution.call_depthwise, "torch.nn.modules.conv.Conv1d")

    def includes(self, module: nn.Module) -> bool:
        """Not a subclass, which may convolve in its own way."""
        return type(module) is nn.Conv1d and convolution.is_long_depthwise(module)


class HuggingFaceAttention(Kind):
    """The modules that ask transformers for a function of attention, and pass themselves to it."""

    def __init__(self) -> None:
        self.name = "attention"

    def includes(self, module: nn.Module) -> bool:
        own: type = type(module)
        return "transformers" in sys.modules and huggingface.uses_interface(own)

    def obstacle(self, module: nn.Module) -> str | None:
        chosen = getattr(getattr(module, "config", None), "_attn_implementation", "sdpa")
        return None if chosen == "sdpa" else f'its attention is "{chosen}", and not "sdpa"'

    def teach(self, module: nn.Module) -> None:
        _teach_transformers()


@functools.cache
def _teach_transformers() -> None:
    """A model's configuration goes on saying "sdpa": it is shared, saved, and read by the model."""
    interface = sys.modules["transformers"].AttentionInterface
    interface.register("sdpa", attention.diverting(interface()["sdpa"]))


class Recurrent(Kind):
    _FUSIONS = tuple(fused._fusion for fused in (LSTM, GRU, LSTMCell, GRUCell))
    _NAMES = "RNN", "RNNCell", "LSTM", "LSTMCell", "GRU", "GRUCell"

    def __init__(self) -> None:
        self.name = "recurrent"

    def stock(self, module: nn.Module) -> Any:
        return next((f.stock for f in self._FUSIONS if isinstance(module, f.stock)), None)

    def includes(self, module: nn.Module) -> bool:
        if isinstance(module, torch.jit.ScriptModule):
            return getattr(module, "original_name", None) in self._NAMES
        quantised = _is_quantised(module) and type(module).__name__ in self._NAMES
        return quantised or isinstance(module, (nn.RNNBase, nn.RNNCellBase))

    def obstacle(self, module: nn.Module) -> str | None:
        if is_fused(module):
            return None
        if reason := general_obstacle(module):
            return reason
        if self.stock(module) is None:
            return "there are kernels for LSTMs and GRUs only"
        if reason := super().obstacle(module):
            return reason
        known = None, nn.LSTM.permute_hidden, nn.GRU.permute_hidden
        if getattr(type(module), "permute_hidden", None) not in known:
            return "it has a permute_hidden of its own"
        if not isinstance(getattr(module, "_fusion", None), Fusion | None):
            return "it has an attribute _fusion, and so does a fused layer"
        if any(weight.is_complex() for weight in module.parameters()):
            return "its weights are complex"
        return None

    def teach(self, module: nn.Module) -> None:
        for fusion in self._FUSIONS:
            _teach_recurrent(fusion)
        for base in nn.RNNBase, nn.RNNCellBase:  # of PyTorch's classes and of ours
            marks.forget_when_rewritten(base)

    def matrices(self, module: Any) -> Sequence[str]:
        from absa_kernels.ops.recurrent.frozen import Shape  # which loads the kernels

        shape = Shape.of(module)
        names = ("ih", "hh", "hr") if shape.projection else ("ih", "hh")
        return [f"weight_{name}_l{index}" for index in range(shape.layers) for name in names]

    def pack(self, module: Any) -> None:
        from absa_kernels.ops.recurrent.frozen import packed

        if internals.own_weights(module):  # and not a hook's, which only a call brings up to date
            packed(module, weights_of(module))


class AnyCell(Kind):
    """A `Recurrent` is fused as it is. Only freezing changes it."""

    def __init__(self) -> None:
        self.name = "cell"

    def includes(self, module: nn.Module) -> bool:
        return isinstance(module, scan.Recurrent)

    def obstacle(self, module: nn.Module) -> str | None:
        return None

    def teach(self, module: nn.Module) -> None:
        marks.forget_when_rewritten(scan.Recurrent)

    def matrices(self, module: Any) -> Sequence[str]:
        return ("weights",)  # which only a call finds


@functools.cache
def _teach_recurrent(fusion: Fusion) -> None:
    stock, fused_layers, fused_cell = fusion.stock.forward, call_layers, call_cell

    def layers(self: Any, input: Any, hx: Any = None, **more: Any) -> Any:
        if self._absa_kernels is None:
            return stock(self, input, hx, **more)
        return fused_layers(self, input, hx, **more)

    def cell(self: Any, input: Any, hx: Any = None) -> Any:
        return stock(self, input, hx) if self._absa_kernels is None else fused_cell(self, input, hx)

    fusion.stock._fusion = fusion
    marks.replace_forward(fusion.stock, layers if issubclass(fusion.stock, nn.RNNBase) else cell)


_TORCH, _HF = "torch.nn.modules.activation", "transformers.activations"
RECURRENT = Recurrent()
KINDS = (
    RECURRENT,
    AnyCell(),
    Linear(products.call_linear, "torch.nn.modules.linear.Linear", transposed=False),
    Linear(products.call_conv1d, "transformers.pytorch_utils.Conv1D", transposed=True),
    Multihead("attention", attention.call_multihead, f"{_TORCH}.MultiheadAttention"),
    TransformerLayer(),
    HuggingFaceAttention(),
    Depthwise(),
    Kind("dropout", elementwise.call_dropout, "torch.nn.modules.dropout.Dropout"),
    Kind("embedding", elementwise.call_embedding, "torch.nn.modules.sparse.Embedding"),
    Kind("activation", elementwise.call_gelu, f"{_TORCH}.GELU"),
    Kind("activation", elementwise.call_silu, f"{_TORCH}.SiLU", f"{_HF}.SiLUActivation"),
    Kind("activation", elementwise.call_wrapped_gelu, f"{_HF}.GELUActivation", f"{_HF}.GELUTanh"),
    Kind(
        "activation",
        elementwise.call_tanh_gelu,
        *(f"{_HF}.{name}GELUActivation" for name in ("New", "Fast", "Accurate")),
    ),
)


def kind_of(module: nn.Module) -> Kind | None:
    return next((kind for kind in KINDS if kind.includes(module)), None)


def general_obstacle(module: nn.Module) -> str | None:
    """Why a layer cannot be converted, whatever it was made from."""
    if isinstance(module, torch.jit.ScriptModule):
        return "it is compiled by TorchScript"
    if _is_quantised(module):
        return "it is quantised; freeze(model, torch.int8) takes the float model"
    return None


def looks_like_a_cell(module: nn.Module) -> bool:
    """Whether it seems to be one step of a recurrence that someone wrote by hand."""
    if type(module).__module__.startswith("torch.") or not any(True for _ in module.parameters()):
        return False
    arguments = list(inspect.signature(type(module).forward).parameters)[2:3]
    named = type(module).__name__.endswith("Cell")
    return bool(arguments) and (named or bool(_STATE.fullmatch(arguments[0])))


def _is_quantised(module: nn.Module) -> bool:
    return type(module).__module__.startswith("torch.ao.")


def _reaches_forward(own: Any, stock: Any) -> bool:
    """False for a subclass that has its own arithmetic."""
    if own.forward is stock.forward:
        return True
    added = [each for each in own.__mro__ if each not in stock.__mro__]
    members = [item for each in added for item in vars(each).values()]
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, members)))
    return any("forward" in _names_in(method.__code__) for method in methods)


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*map(_names_in, filter(inspect.iscode, code.co_consts)))
