"""Reading a recurrent module's weights, and checking what it is called with."""

from typing import Any

from torch import Tensor, nn

from absa_kernels.core.precision import autocast
from absa_kernels.layout.checks import ArgumentValueError, expect, expect_floats
from absa_kernels.ops.recurrent.functional import check_state

Shapes = tuple[tuple[int, ...], tuple[int, ...]]  # of h and c

_CELL_WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def weights_of(module: Any) -> list[list[Any]]:
    """`weight_ih`, `weight_hh`, `bias_ih`, `bias_hh` and `weight_hr` of each layer and direction.

    They are read anew in every call, so that replacing one takes effect. An absent one is None.
    """
    if not isinstance(module, nn.RNNBase):
        return [[*_read(module, _CELL_WEIGHTS), None]]
    if module._subclass:  # which may have edited this list, as weight dropout does
        module._update_flat_weights()
        flat = iter(module._flat_weights)
        directions = [[next(flat) for _ in names] for names in module._all_weights]
    else:
        directions = [_read(module, names) for names in module._all_weights]
    for weights in directions:
        if not module.bias:
            weights[2:2] = None, None
        if not module.proj_size:
            weights.append(None)
    return directions


def _read(module: Any, names: Any) -> list[Any]:
    """Module.__getattr__ is slow, and needed only for a weight that is computed."""
    own = module._parameters
    return [own[name] if name in own else getattr(module, name) for name in names]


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
    if hx is None or module._gates == 4:
        return check_state(hx, *shapes, like)
    expect("hx", h0 := autocast(hx), shapes[0], like)
    return h0, None


def as_state(tensors: Any) -> Any:
    """A state as modules take and give it: `(h, c)`, or a GRU's lone h."""
    return tuple(tensors) if len(tensors) == 2 else tensors[0]


def tensors_of(state: Any) -> Any:
    return (state,) if isinstance(state, Tensor) else state
