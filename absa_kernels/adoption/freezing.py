"""`freeze`: a model's recurrent layers made ready for serving."""

import torch

from absa_kernels.adoption.conversion import Model, convert
from absa_kernels.backends import native
from absa_kernels.ops.recurrent.base import Fused

_DEEPEST_INT8 = 2**31 // (255 * 127)  # a wider input could overflow the sums


def freeze(model: Model, dtype: torch.dtype | None = None) -> Model:
    """Converts `model`, and packs the weights of its recurrent layers once, for inference on a CPU.

    A frozen layer is in `eval()` mode, gives no gradient, and raises if it is trained. Its
    `state_dict` stays in float. `load_state_dict`, `to` and replacing a `Parameter` pack it again,
    and `revert` thaws it. It does not see other writes to its weights.

    Args:
        model: any module, or one recurrent layer. It is changed in place.
        dtype: that of the products: None for float32, `torch.bfloat16` or `torch.int8`. Inputs,
            outputs, gates and states keep their float dtype. int8 scales each row of a weight
            and each token apart, so no result depends on the rest of the batch.

    Returns:
        `model`.

    Raises:
        ValueError: `dtype` is none of those, or a layer cannot run in it.

    Example:
        >>> gru = absa_kernels.freeze(torch.nn.GRU(4, 3), torch.int8)
        >>> output, h_n = gru(torch.randn(5, 4))
        >>> output.dtype, output.requires_grad
        (torch.float32, False)
    """
    if dtype not in (None, torch.float32, torch.bfloat16, torch.int8):
        raise ValueError(f"dtype must be None, torch.bfloat16 or torch.int8, not {dtype!r}")
    layers = {n: m for n, m in convert(model).named_modules() if isinstance(m, Fused)}
    if dtype not in (None, torch.float32):
        for name, layer in layers.items():
            if reason := _unsupported_reason(layer, dtype):
                raise ValueError(f"{name or 'the model'} cannot be frozen in {dtype}: {reason}")
    from absa_kernels.ops.recurrent.frozen import pack  # which loads the kernels

    for layer in layers.values():
        vars(layer).update(_frozen=dtype or torch.float32, _packed=None)
        layer.eval()
        if not _sets_weights_when_called(layer):
            pack(layer)
    return model


def _sets_weights_when_called(layer: Fused) -> bool:
    """Whether a hook, a wrapper or a subclass may, so that packing must wait for the first call.

    Until then, a pruned or weight-normalised layer holds the weights of its last call.
    """
    computed = any(isinstance(value, torch.Tensor) for value in vars(layer).values())
    return computed or bool(layer._forward_pre_hooks or layer._subclass)


def _unsupported_reason(layer: Fused, dtype: torch.dtype) -> str | None:
    for weight in layer.parameters():
        if reason := native.status().reason or native.unsupported_reason(weight.device):
            return f"that needs the 'native' back end, and {reason}"
        if weight.dtype == torch.float64:
            return "its weights are float64"
        if dtype == torch.int8 and weight.dim() == 2 and weight.shape[1] > _DEEPEST_INT8:
            return f"its input is wider than {_DEEPEST_INT8}"
    return None
