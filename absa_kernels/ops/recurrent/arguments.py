"""Reading a recurrent module's weights, and checking what it is called with."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from absa_kernels.backends import internals
from absa_kernels.core.precision import autocast
from absa_kernels.layout.checks import ArgumentValueError, expect, expect_floats
from absa_kernels.ops.recurrent.base import Fused
from absa_kernels.ops.recurrent.functional import check_state

Shapes = tuple[tuple[int, ...], tuple[int, ...]]  # of h and c
# `weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr` of each layer and direction.
Weights = list[list[Any]]
Layout = tuple[Any, Any, bool, int | None]  # the end of `Inputs`, from `lengths` on


def weights_of(module: Any) -> Weights:
    """The weights that the stock layer would use in this call. An absent one is None."""
    if torch.compiler.is_compiling() and (
        type(module) is module._fusion.stock or issubclass(type(module), Fused)
    ):  # a trace must not edit the module, and only a subclass edits PyTorch's list
        flat = internals.named_weights(module)
    elif (own := internals.own_weights(module)) is not None:
        flat = own
    else:  # PyTorch's way would compute a parametrization four times
        flat = (internals.named_weights if is_parametrized(module) else internals.stock_weights)(
            module
        )
    if not isinstance(module, nn.RNNBase):
        return [[*flat, None]]
    count = len(flat) // (module.num_layers * (1 + module.bidirectional))
    directions = [flat[first : first + count] for first in range(0, len(flat), count)]
    for weights in directions:
        if not module.bias:
            weights[2:2] = None, None
        if not module.proj_size:
            weights.append(None)
    return directions


def check_input(module: Any, name: str, input: Tensor, ranks: dict[int, str]) -> None:
    expect_floats(name, input, ranks)
    if input.shape[-1] != module.input_size:
        raise ArgumentValueError(
            f"input has {input.shape[-1]} features, but input_size is {module.input_size}"
        )


def state_shapes(module: Any, batch: tuple[int, ...]) -> Shapes:
    rows = module.num_layers * (1 + module.bidirectional), *batch
    return (*rows, module.proj_size or module.hidden_size), (*rows, module.hidden_size)


def initial_state(module: Any, hx: Any, shapes: Shapes, like: Tensor) -> tuple[Any, Any]:
    """h0 and c0, checked, and cast as autocast would. An absent one is None."""
    if hx is None or module._fusion.cell.has_c:
        return check_state(hx, *shapes, like)
    expect("hx", h0 := autocast(hx), shapes[0], like)
    return h0, None
