"""A copy of a model that only predicts, and does less work for it.

It holds packed copies of the weights, so it is made for one call or one command and then dropped.
The model itself is never changed. An LSTM's input projection is kept for each word, in a table of
at most 32 MiB. In int8, the gates, attention and small layers stay in float32.
"""

import copy
from itertools import chain
from typing import Any, Literal, get_args

import torch
from torch import nn

from absa.errors import InputError
from absa.models.layers import can_fuse, is_hooked, parts_of
from absa_kernels import LSTM, FrozenLinear, freeze

Precision = Literal["float32", "int8"]
PRECISIONS = get_args(Precision)

_RECURRENT = nn.RNNBase, nn.RNNCellBase
_WIDE = 1 << 14  # weights; a smaller linear layer gains nothing from being packed


def served(module: nn.Module, precision: Precision, cut: float = 0.0) -> nn.Module:
    """A module that gives the same logits, attention and detection, and no penalty.

    In a row that names no category, it classifies only those whose logit is over `cut`. In float32,
    a model that the user wrote or changed, or that is not on the CPU, is returned as it is.
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be {' or '.join(PRECISIONS)}, not {precision!r}")
    weights = list(module.parameters())
    suited = all(w.is_cpu and w.dtype == torch.float32 for w in weights)
    suited = suited and not torch.is_autocast_enabled("cpu")
    pretrained = any(part.is_pretrained for part in parts_of(module))
    known = not any(map(is_hooked, module.modules())) if pretrained else is_built_in(module)
    if precision == "float32" and not (suited and known):
        return module
    if not suited:
        raise InputError(f"{precision} needs a float32 model on the CPU, outside autocast")
    # The copy only replaces layers, so it shares every tensor, even those that pruning derives.
    derived = [x for part in module.modules() for x in vars(part).values() if torch.is_tensor(x)]
    twin = copy.deepcopy(module, {id(x): x for x in chain(weights, module.buffers(), derived)})
    try:
        _freeze(twin.eval(), getattr(torch, precision), cut)
    except ValueError as error:  # without the CPU kernels, for one
        raise InputError(str(error)) from None
    return twin.eval()


def is_built_in(module: nn.Module) -> bool:
    """Whether every part is ours and is called as we wrote it, so that we know what it computes."""
    return all(_is_known(part) and not is_hooked(part) for part in module.modules())


def _is_known(part: nn.Module) -> bool:
    if type(part) is LSTM:
        return part.num_layers == 1 and part.bias and not part.proj_size
    pytorchs = type(part) in (nn.Linear, nn.ModuleList, nn.ParameterList)
    return pytorchs or type(part).__module__.startswith("absa.models.")


def _freeze(model: nn.Module, dtype: torch.dtype, cut: float) -> None:
    for part in parts_of(model) if is_built_in(model) else ():
        part.freeze(dtype, cut)
    encoders = [part for part in parts_of(model) if part.is_pretrained]
    for layer in *encoders, *(m for m in model.modules() if isinstance(m, _RECURRENT)):
        freeze(layer, dtype)
    # Our own models read the weights of an `nn.Linear` without calling it, so those are replaced.
    theirs = {layer for encoder in encoders for layer in encoder.modules()}
    parents: list[Any] = [parent for parent in model.modules() if parent not in theirs]
    for parent in parents:
        for name, layer in parent.named_children():
            if can_fuse(layer) and layer.weight.numel() >= _WIDE:
                setattr(parent, name, FrozenLinear(layer.weight, layer.bias, dtype))
