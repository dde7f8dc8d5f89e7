"""Every setting, once: its type, range and meaning. The flags are made from this."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Annotated, Any, NamedTuple

from absa.errors import InputError

Values = Mapping[str, Any]  # settings by name
Layer = tuple[str, Values]  # where some values come from, and the values


class Kind(NamedTuple):
    """The values that a setting takes. The `limits` are those of `msgspec.Meta`."""

    type: type
    description: str
    limits: Mapping[str, Any] = {}
    choices: tuple[str, ...] | None = None

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, since paths and NumPy's numbers do not fit in JSON."""
        from msgspec import Meta, ValidationError, convert, to_builtins

        kind: Any = Annotated[self.type, Meta(**self.limits)]
        if self.type is tuple:  # the limits are those of its items
            kind = Annotated[tuple[Annotated[int, Meta(**self.limits)], ...], Meta(min_length=1)]
        try:
            return convert(to_builtins(value, enc_hook=_plain), kind)
        except (ValidationError, TypeError):
            raise InputError(f"{name} must be {self.description}, not {value!r}") from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _one_of(*choices: str) -> Kind:
    pattern = rf"\A({'|'.join(choices)})\Z"
    return Kind(str, "one of " + ", ".join(choices), {"pattern": pattern}, choices)


_LARGEST = sys.float_info.max
COUNT = Kind(int, "a whole number above 0", {"gt": 0})
COUNTS = Kind(tuple, "a list of whole numbers above 0", {"gt": 0})
NATURAL = Kind(int, "a whole number, 0 or more", {"ge": 0})
POSITIVE = Kind(float, "a number above 0", {"gt": 0, "le": _LARGEST})
WEIGHT = Kind(float, "a number, 0 or more", {"ge": 0, "le": _LARGEST})
PROBABILITY = Kind(float, "at least 0 and under 1", {"ge": 0, "lt": 1})
FRACTION = Kind(float, "between 0 and 1", {"gt": 0, "lt": 1})
SWITCH = Kind(bool, "true or false")
NAME = Kind(str, "a name or a folder", {"min_length": 1})
RECIPE = _one_of("tuned", "paper")
_NUMBER = Kind(float, "a number", {"ge": -_LARGEST, "le": _LARGEST})
_OPTIONS = SWITCH, Kind(int, "a whole number"), _NUMBER, Kind(str, "text"), COUNTS


def kind_of(name: str, default: Any) -> Kind:
    """The values that a model's own option takes, judged by its default."""
    for kind in _OPTIONS:
        if type(default) is kind.type:
            return kind
    raise InputError(f"the default of {name} must be a bool, int, float, str or tuple")


def _setting(group: str, default: Any, kind: Kind, help: str) -> Any:
    return field(default=default, metadata={"group": group, "kind": kind, "help": help})


_data, _training, _model, _part, _pss = (
    partial(_setting, group) for group in ("data", "training", "model", "part", "pss")
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The values for one run. Of "model" and "part", a model has those that it gives defaults."""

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
        "accuracy",
        _one_of("accuracy", "both", "pairs", "labels"),
        "the dev score; both adds detection's F1, pairs is pair F1, and labels is balanced F1",
    )
    opinion_free: bool = _model(False, SWITCH, "learn from sentences that have no opinion")
    blend: bool = _model(False, SWITCH, "add a linear model, and tune the threshold")

    find_terms: bool = _part(False, SWITCH, "also learn to find terms; default with an encoder")
    encoder: str | None = _part(None, NAME, "a Hugging Face encoder in place of vectors and LSTM")
    encoder_rate: float = _part(2e-4, WEIGHT, "the encoder's learning rate; 0 freezes it")
    frozen_layers: int = _part(0, NATURAL, "the encoder's lowest layers to leave untrained")
    mixed_precision: bool = _part(True, SWITCH, "train the encoder in bfloat16 where that is fast")
    adversarial: float = _part(
        0.0, WEIGHT, "how far a second pass moves the encoder's input; 0 skips it, at half the time"
    )

    pss: str | None = _pss(
        None,
        _one_of("as", "as-active", "as-misleading", "kt"),
        "supervise attention on both kinds of mined word or on one; or kt, the control: keep "
        "training for one more than the rounds, with nothing hidden and no penalty",
    )
    gamma: float = _pss(0.1, WEIGHT, "γ, the supervision's weight; the paper has 0.5 on REST")
    saliency: str = _pss(
        "attention", _one_of("attention", "gradient"), "what shows a word's influence when mining"
    )
    entropy_threshold: float = _pss(3.0, POSITIVE, "mine only under this entropy, in bits")
    rounds: int = _pss(5, COUNT, "mining rounds")
    round_epochs: int = _pss(2, COUNT, "epochs of training between rounds")
    hide: str = _pss(
        "zero", _one_of("zero", "token"), "a hidden word is unattended, or the paper's <mask>"
    )
    restart: bool = _pss(False, SWITCH, "restart between rounds, as the authors' code does")
    active_target: str = _pss(
        "share",
        _one_of("share", "one"),
        "each of n active words aims at 1/n, or at 1 as in the authors' code",
    )

    least_dev: int = 0  # rows; with fewer, the last epoch is kept. No flag sets it
    own: tuple[tuple[str, Any], ...] = ()  # the names and values of the model's own options


STANDARD = {setting.name: setting.metadata for setting in fields(Settings) if setting.metadata}
GROUPS: dict[str, str] = {name: about["group"] for name, about in STANDARD.items()}
