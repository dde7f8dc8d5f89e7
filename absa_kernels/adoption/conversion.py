"""`convert`: one line that puts a model's recurrent layers on the fused kernels."""

from typing import TypeVar

from torch import nn

from absa_kernels.ops.recurrent.modules import LSTM

Model = TypeVar("Model", bound=nn.Module)


def convert(model: Model) -> Model:
    """Turns every `nn.LSTM` in `model`, or `model` itself, into an `LSTM`, in place.

    The modules stay the same objects, so their parameters, hooks, parametrizations and optimisers
    carry on. Subclasses of `nn.LSTM` are left alone: they may have behaviour of their own.
    """
    for module in model.modules():
        if type(module) is nn.LSTM:
            module.__class__ = LSTM  # type: ignore[assignment]
        elif type(module).__bases__ == (nn.LSTM,) and nn.utils.parametrize.is_parametrized(module):
            # parametrize gives each module a class of its own, derived from the original one.
            module.__class__ = type("ParametrizedLSTM", (LSTM,), dict(vars(type(module))))
    return model
