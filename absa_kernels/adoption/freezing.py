"""`freeze`: a model's recurrent layers made ready for serving."""

from collections.abc import Callable
from typing import Any

import torch

from absa_kernels.adoption.calibration import calibrate
from absa_kernels.adoption.converting import Model, adopt, convert
from absa_kernels.backends import internals, native
from absa_kernels.layout.checks import check_precision
from absa_kernels.ops.recurrent.arguments import weights_of
from absa_kernels.ops.recurrent.base import Frozen, is_fused


def freeze(
    model: Model, dtype: torch.dtype | None = None, *, example: Callable[..., Any] | None = None
) -> Model:
    """Converts `model`, and packs the weights of its recurrent layers once, for inference on a CPU.

    A frozen layer is in `eval()` mode, and raises if it is trained. Gradients pass through it, and
    its own parameters get none. Its `state_dict` stays in float, it packs again when its weights
    change, and `revert` thaws it.

    Args:
        model: any module, or one recurrent layer. It is changed in place.
        dtype: that of the products: None for float32, `torch.bfloat16` or `torch.int8`. Inputs,
            outputs, gates and states keep their float dtype. A layer's first product, which may
            read raw features, stays wider. No result depends on the rest of the batch.
        example: a function that runs the model on typical input and returns its output. It takes
            the model, or no argument. The weights that change that output most are kept in wider
            types, until it is within 1% of float32's.

    Returns:
        `model`.

    Raises:
        ValueError: `dtype` is none of those, a layer cannot run in it, or `example` gives no
            output that can be compared.

    Example:
        >>> gru, x = torch.nn.GRU(4, 3), torch.randn(5, 4)
        >>> output, h_n = absa_kernels.freeze(gru, torch.int8, example=lambda: gru(x))(x)
        >>> output.dtype, output.requires_grad
        (torch.float32, False)
    """
    dtype = check_precision(dtype)
    if not (example is None or callable(example)):
        raise TypeError("example must be a function that runs the model, such as lambda: model(x)")
    layers = {name: each for name, each in convert(model).named_modules() if is_fused(each)}
    wider: dict[Any, dict[str, torch.dtype]] = {}
    if dtype != torch.float32:
        for name, layer in layers.items():
            if reason := _unsupported_reason(layer):
                raise ValueError(f"{name or 'the model'} cannot be frozen in {dtype}: {reason}")
        if example is not None and layers:
            wider = calibrate(model, list(layers.values()), dtype, example)
    from absa_kernels.ops.recurrent.frozen import packed  # which loads the kernels

    inside = {part for layer in layers.values() for part in layer.modules()}
    others = {w for m in model.modules() if m not in inside for w in m.parameters(recurse=False)}
    for layer in layers.values():
        tied = not others.isdisjoint(layer.parameters())
        adopt(layer, Frozen(dtype=dtype, wider=wider.get(layer, {}), tied=tied))
        layer.eval()
        if internals.own_weights(layer):  # and not a hook's, which only a call brings up to date
            packed(layer, weights_of(layer))
    return model


def _unsupported_reason(layer: torch.nn.Module) -> str | None:
    for weight in layer.parameters():
        if reason := native.status().reason or native.unsupported_reason(weight.device):
            return f"that needs the 'native' back end, and {reason}"
        if weight.dtype == torch.float64:
            return "its weights are float64"
    return None
