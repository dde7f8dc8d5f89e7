"""`MODELS` maps each built-in model's name to its `Architecture`.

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
