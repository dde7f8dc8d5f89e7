"""`MODELS` maps each built-in model's name to its `Architecture`.

To add one, write a file beside this one that lists its `ARCHITECTURES`, and name it in `_FILES`.
`CAN_LSTM.published(depth=1).model("deep", Deep, "a summary")` starts from the settings of CAN's
LSTM models. `depth` is no standard setting, so it becomes the model's own flag, and is saved with
it. The tests of every model then cover it, and one asks for its name in docs/models.md.

Example:
    >>> absa.MODELS["tnet-att"].task
    'term'
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from types import MappingProxyType

from absa.errors import InputError
from absa.models.architecture import Architecture

_FILES = ("lstm", "gcae", "can", "atae", "mn", "tnet")  # each lists its own ARCHITECTURES

_ALL = [model for file in _FILES for model in import_module(f"absa.models.{file}").ARCHITECTURES]
_ALL.sort(key=lambda m: (m.task, m.detects, "penalty_weight" in m.defaults))  # baselines first

MODELS: Mapping[str, Architecture] = MappingProxyType({model.name: model for model in _ALL})


def resolve(model: str | Architecture) -> Architecture:
    if isinstance(model, Architecture):
        return model
    if not isinstance(model, str) or model.lower() not in MODELS:
        raise InputError(f"there is no model {model!r}; choose from {', '.join(MODELS)}")
    return MODELS[model.lower()]


def names(fits: Callable[[Architecture], object]) -> str:
    """The models that fit, listed for a message."""
    return ", ".join(model.name for model in _ALL if fits(model))


def is_listed(model: Architecture) -> bool:
    """Whether its name alone builds its module. A copy from a pickle counts."""
    return model.name in MODELS and repr(MODELS[model.name].module) == repr(model.module)
