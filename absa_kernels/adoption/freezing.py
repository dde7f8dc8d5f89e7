"""`freeze`: a model's layers made ready for serving."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from absa_kernels.adoption.calibration import Wider, calibrate
from absa_kernels.adoption.converting import Layer, Model, Skipped, adopt, convert_layers, layers_of
from absa_kernels.backends import native
from absa_kernels.layout.checks import check_precision
from absa_kernels.ops.recurrent.base import Frozen, is_fused


def freeze(
    model: Model,
    dtype: torch.dtype | None = None,
    *,
    example: Callable[..., Any] | None = None,
    skip: Skipped = (),
) -> Model:
    """Converts `model`, and packs its recurrent and linear weights once, for inference on a CPU.

    Gradients pass through a frozen layer. Its `state_dict` stays in float, it packs again when its
    weights change, and `revert` thaws it. A recurrent one is in `eval()` mode and raises if it is
    trained. A linear one keeps its mode, and trains on its float weights.

    Small or narrow linear layers stay as they are, and so do those whose weight is computed. Under
    autocast a linear layer runs on its float weights. Copies and pickles hold no packed weights,
    and pack for their own processor at their first call. A write that PyTorch does not count, as
    through `.data`, is found from a sample: eleven values of each tensor, and for a linear layer
    one of every row and column too. A recurrent layer compares more in a longer call, up to 1,000.

    In int8 each feature is first scaled by the size of its weights, so its units do not matter.
    Then each token and each row of a weight has its own scale, and sums are exact. A linear layer
    multiplies each token's outliers as floats, from a bfloat16 copy of its weight.

    The example may return tensors, arrays, numbers or labels, in lists, dicts or dataclasses. For
    labels, the error is the share that differ.

    Args:
        model: any module, or one such layer. It is changed in place.
        dtype: that of the products: None for float32, `torch.bfloat16` or `torch.int8`. Inputs,
            outputs, gates and states keep their float dtype. The first product of the model and of
            each recurrent layer, which may read raw features, stays wider. No row is rounded by
            the rest of the batch.
        example: a function that runs the model on typical input and returns its output. It takes
            the model, or no argument. The weights that change that output most are kept in wider
            types, until it is within 1% of float32's.
        skip: as for `convert`.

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
    convert_layers(model, layers := layers_of(model, skip))
    layers = [each for each in layers if not each.obstacle and each.kind.matrices(each.module)]
    wider: Wider = {}
    if dtype != torch.float32:
        for layer in layers:
            if reason := _unsupported_reason(layer.module):
                raise ValueError(f"{layer.name} cannot be frozen in {dtype}: {reason}")
        wider = _first_product(model, layers)
        if example is not None and layers:
            wider = calibrate(model, layers, dtype, example, wider)

    inside = {part for each in layers if is_fused(each.module) for part in each.module.modules()}
    others = {w for m in model.modules() if m not in inside for w in m.parameters(recurse=False)}
    for layer in layers:
        tied = not others.isdisjoint(layer.module.parameters())
        adopt(layer, Frozen(dtype=dtype, wider=wider.get(layer.name, {}), tied=tied))
        if is_fused(layer.module):
            layer.module.eval()
        layer.kind.pack(layer.module)
    return model


def _first_product(model: nn.Module, layers: list[Layer]) -> Wider:
    """A linear layer that comes first may read raw features, whose detail no byte can hold.

    One that is frozen by itself gets the type that was asked for.
    """
    first = next((module for module in model.modules() if _has_matrix(module)), None)
    linear = (layer for layer in layers if layer.kind.name == "linear")
    return {
        layer.name: {"weight": torch.float32}
        for layer in linear
        if layer.module is first is not model
    }


def _has_matrix(module: nn.Module) -> bool:
    return any(nn.parameter.is_lazy(w) or w.dim() > 1 for w in module.parameters(recurse=False))


def _unsupported_reason(layer: nn.Module) -> str | None:
    for weight in layer.parameters():
        if reason := native.status().reason or native.unsupported_reason(weight.device):
            return f"that needs the 'native' back end, and {reason}"
        if weight.dtype == torch.float64:
            return "its weights are float64"
    return None
