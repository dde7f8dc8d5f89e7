"""Every setting, once: its type, range and meaning. The flags are made from this."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

from absa.errors import InputError


class Kind(NamedTuple):
    """The values that a setting takes. `type` is what they are stored as."""

    type: type
    description: str
    accepts: Callable[[Any], bool]
    choices: tuple[str, ...] | None = None

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, since NumPy's numbers do not fit in JSON."""
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.description}, not {value!r}")
        return tuple(map(int, value)) if self.type is tuple else self.type(value)


def _number(type: type, description: str, accepts: Callable[[Any], bool]) -> Kind:
    family = Integral if type is int else Real
    return Kind(
        type,
        description,
        lambda v: isinstance(v, family) and not isinstance(v, bool) and accepts(v),
    )


def _one_of(*choices: str) -> Kind:
    return Kind(str, "one of " + ", ".join(choices), lambda v: v in choices, choices)


COUNT = _number(int, "a whole number above 0", lambda v: v > 0)
NATURAL = _number(int, "a whole number, 0 or more", lambda v: v >= 0)
POSITIVE = _number(float, "a number above 0", lambda v: 0 < v < math.inf)
WEIGHT = _number(float, "a number, 0 or more", lambda v: 0 <= v < math.inf)
PROBABILITY = _number(float, "at least 0 and under 1", lambda v: 0 <= v < 1)
FRACTION = _number(float, "between 0 and 1", lambda v: 0 < v < 1)
SWITCH = Kind(bool, "true or false", lambda v: isinstance(v, bool))
NAME = Kind(str, "a name or a folder", lambda v: isinstance(v, str | os.PathLike) and v != "")
RECIPE = _one_of("tuned", "paper")
COUNTS = Kind(
    tuple,
    "a list of whole numbers above 0",
    lambda v: isinstance(v, list | tuple) and len(v) > 0 and all(map(COUNT.accepts, v)),
)
_BY_TYPE = {
    bool: SWITCH,
    int: _number(int, "a whole number", lambda v: True),
    float: _number(float, "a number", math.isfinite),
    str: Kind(str, "text", lambda v: isinstance(v, str)),
    tuple: COUNTS,
}


def kind_of(name: str, default: Any) -> Kind:
    """The values that a model's own option takes, judged by its default."""
    if type(default) not in _BY_TYPE:
        raise InputError(f"the default of {name} must be a bool, int, float, str or tuple")
    return _BY_TYPE[type(default)]


def _setting(group: str, default: Any, kind: Kind, help: str) -> Any:
    return field(default=default, metadata={"group": group, "kind": kind, "help": help})


_data, _training, _model, _pss = (
    partial(_setting, g) for g in ("data", "training", "model", "pss")
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The values for one run. Of the "model" group, a model has those that it gives defaults."""

    binary: bool = _data(False, SWITCH, "drop neutral labels as well as conflict")
    drop: str = _data(
        "aspects", _one_of("aspects", "sentences"), "what goes with an unwanted label"
    )
    dev_fraction: float = _data(0.2, FRACTION, "share of sentences held out without dev data")
    keep_vectors: int = _data(50_000, NATURAL, "leading rows of the vector file to keep")
    embedding_size: int = _data(300, COUNT, "width of word vectors without a vector file")

    seed: int = _training(0, NATURAL, "seed of the dev split, weights, order and dropout")
    epochs: int = _training(50, COUNT, "most epochs to train for")
    patience: int = _training(10, COUNT, "epochs without a better dev score before stopping")
    batch_size: int = _training(64, COUNT, "sentences (category models) or terms in a batch")
    optimizer: str = _training("adam", _one_of("adagrad", "adam"), "the optimiser")
    learning_rate: float = _training(0.001, POSITIVE, "the optimiser's step size")
    averaging: float = _training(0.0, PROBABILITY, "decay per step of the weights' running mean")

    hidden_size: int = _model(300, COUNT, "LSTM units in each direction")
    layers: int = _model(1, COUNT, "MN's hops, or TNet's transformation layers")
    filters: int = _model(100, COUNT, "convolution filters of each width")
    widths: tuple[int, ...] = _model((3,), COUNTS, "convolution widths")
    max_distance: int = _model(40, COUNT, "tokens from the term at which a word's weight is 0")
    dropout: float = _model(0.0, PROBABILITY, "probability of dropping a unit")
    init_range: float = _model(0.01, POSITIVE, "weights start uniform within ± this")
    category_range: float = _model(0.01, POSITIVE, "category vectors start uniform within ± this")
    detection_range: float = _model(0.0, WEIGHT, "the same for detection's layers; 0: init_range")
    freeze_vectors: bool = _model(False, SWITCH, "leave word vectors untrained")
    penalty_weight: float = _model(0.0, WEIGHT, "λ, the weight of Rs or Ro")
    divide_penalty: bool = _model(
        False, SWITCH, "divide detection's penalty by the number of categories, as its loss is"
    )
    warmup: int = _model(0, NATURAL, "first epochs with λ = 0; at most half of the epochs")
    select: str = _model(
        "accuracy", _one_of("accuracy", "both", "pairs"), "the dev score; both adds detection's F1"
    )
    opinion_free: bool = _model(False, SWITCH, "learn from sentences that have no opinion")
    blend: bool = _model(False, SWITCH, "add a linear model, tune the threshold, suit small data")
    find_terms: bool = _model(False, SWITCH, "also learn to find terms; default with an encoder")
    encoder: str | None = _model(None, NAME, "a Hugging Face encoder in place of vectors and LSTM")
    encoder_rate: float = _model(2e-4, WEIGHT, "the encoder's learning rate; 0 freezes it")
    frozen_layers: int = _model(0, NATURAL, "the encoder's lowest layers to leave untrained")
    mixed_precision: bool = _model(True, SWITCH, "train the encoder in bfloat16 where that is fast")
    adversarial: float = _model(0.0, WEIGHT, "size of the adversarial change to encoder input")

    pss: str | None = _pss(
        None, _one_of("as", "as-active", "as-misleading", "kt"), "how to go on from the baseline"
    )
    gamma: float = _pss(0.1, WEIGHT, "γ, the weight of the attention supervision")
    saliency: str = _pss(
        "attention", _one_of("attention", "gradient"), "what shows a word's influence when mining"
    )
    entropy_threshold: float = _pss(3.0, POSITIVE, "mine only under this entropy, in bits")
    rounds: int = _pss(5, COUNT, "mining rounds")
    round_epochs: int = _pss(2, COUNT, "epochs of training between rounds")
    hide: str = _pss("zero", _one_of("zero", "token"), "a hidden word is unattended, or <mask>")
    restart: bool = _pss(False, SWITCH, "between rounds, train from scratch as for the baseline")
    active_target: str = _pss(
        "share", _one_of("share", "one"), "each of n active words aims at 1/n, or at 1"
    )

    own: tuple[tuple[str, Any], ...] = ()  # the names and values of the model's own options

    def __post_init__(self) -> None:
        for name, about in STANDARD.items():
            if (value := getattr(self, name)) is not None or getattr(Settings, name) is not None:
                object.__setattr__(self, name, about["kind"].check(name, value))


STANDARD = {setting.name: setting.metadata for setting in fields(Settings) if setting.metadata}
GROUPS: dict[str, str] = {name: about["group"] for name, about in STANDARD.items()}
