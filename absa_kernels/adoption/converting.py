"""`convert` and `revert`."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from torch import nn

from absa_kernels.adoption import marks
from absa_kernels.adoption.kinds import RECURRENT, Kind, kind_of, looks_like_a_cell
from absa_kernels.migration import upgrade_layer
from absa_kernels.ops.recurrent.base import is_fused, make_stock

Model = TypeVar("Model", bound=nn.Module)
Skipped = Iterable[nn.Module | type[nn.Module]]

SKIPPED = "it is in skip"


class Layer(NamedTuple):
    name: str
    module: Any
    kind: Kind
    obstacle: str | None  # why it is left alone

    def __str__(self) -> str:
        return f"{self.name} ({type(self.module).__name__}): {self.obstacle}"


def convert(model: Model, *, skip: Skipped = ()) -> Model:
    """Puts the recurrent, linear, attention and elementwise layers of `model` on the kernels.

    The modules stay the same objects of the same classes, so their parameters, hooks,
    parametrizations and optimisers carry on, and other code takes them for what they were. A call
    that PyTorch runs faster goes to PyTorch. Dropout draws other masks from the same seed.

    `isinstance(layer, absa_kernels.LSTM)` tells whether an LSTM is converted. An instance of your
    own subclass keeps its `forward`, whose call of PyTorch's reaches the kernels. A layer is left
    alone if its `forward` does not call PyTorch's or was replaced on the instance, or if it is
    recurrent and has complex weights or its own `permute_hidden`. A Hugging Face model that is set
    to "eager" keeps its attention, and with it `output_attentions`.

    The fast path of PyTorch's encoder layer reads a float mask as a bool one, and gives NaN for a
    query that sees no key. A call that takes the kernels gets the slow path's answer.

    Args:
        model: any module, or one such layer. It is changed in place.
        skip: modules, or classes of them, to leave as they are with all that they hold.

    Returns:
        `model`.

    Warns:
        UserWarning: names each recurrent layer that was left alone, and says why; or says that
            there was nothing to convert.

    Example:
        >>> model = absa_kernels.convert(torch.nn.Sequential(torch.nn.GRU(4, 3)))
        >>> type(model[0]) is torch.nn.GRU, isinstance(model[0], absa_kernels.GRU)
        (True, True)
    """
    convert_layers(model, layers_of(model, skip))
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
        marks.set_mark(module, None)
        if isinstance(module, (nn.RNNBase, nn.RNNCellBase)):
            make_stock(module)
    return model


def layers_of(model: nn.Module, skip: Skipped = ()) -> list[Layer]:
    """The modules of every kind that can be converted, whether or not they can."""
    modules, skipped = _named_modules(model), _skipped(model, skip)
    return [
        Layer(name or "the model", m, kind, SKIPPED if id(m) in skipped else kind.obstacle(m))
        for name, m in modules
        if (kind := kind_of(m))
    ]


def convert_layers(model: nn.Module, layers: list[Layer]) -> None:
    """Those that are converted or frozen already stay so. Warnings point at the caller's caller."""
    for layer in layers:
        if not (layer.obstacle or is_converted(layer.module)):
            adopt(layer, {})
    left = [layer for layer in layers if layer.obstacle not in (None, SKIPPED)]
    notable: list[Any] = [layer for layer in left if layer.kind is RECURRENT]
    if len(left) == len(layers):
        notable, summary = [*left], "absa_kernels found nothing to convert in this model"
        summary += ", and left these layers alone:" if left else ""
        notable += [
            f"{name or 'the model'} ({type(module).__name__}) looks like a recurrent cell: "
            "absa_kernels.Recurrent(cell) fuses the loop over it"
            for name, module in model.named_modules()
            if looks_like_a_cell(module) and not kind_of(module)
        ]
    elif notable:
        summary = "absa_kernels left these layers alone:"
    else:
        return
    warnings.warn("\n  ".join([summary, *map(str, notable)]), stacklevel=3)


def is_converted(module: nn.Module) -> bool:
    return marks.mark_of(module) is not None or is_fused(module)


def adopt(layer: Layer, mark: marks.Mark) -> None:
    layer.kind.teach(layer.module)
    marks.set_mark(layer.module, mark)


def _named_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    return list(model.named_modules())


def _skipped(model: nn.Module, skip: Any) -> set[int]:
    """The ids of the modules."""
    roots = []
    for item in [skip] if isinstance(skip, (nn.Module, type, str)) else skip:
        if isinstance(item, type) and issubclass(item, nn.Module):
            roots += [module for module in model.modules() if isinstance(module, item)]
        elif isinstance(item, nn.Module):
            roots.append(item)
        else:
            raise TypeError(f"skip must hold modules or their classes, not {item!r}")
    return {id(module) for root in roots for module in root.modules()}


def _notice_loaded(module: Any) -> None:
    """`torch.load`'s allowlist lets a pickle name nothing of ours that could do this."""
    if is_fused(module):
        upgrade_layer(vars(module))
    if "_absa_kernels" in vars(module) and (kind := kind_of(module)):
        kind.teach(module)


marks.follow(nn.Module, "__setstate__", _notice_loaded)
