"""The papers' systems by name, each with its defaults."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

from absa.errors import InputError
from absa.models.architecture import Architecture
from absa.models.atae import ATAE
from absa.models.can import CAN, Constraint
from absa.models.gcae import GCAE
from absa.models.lstm import MeanLSTM
from absa.models.mn import MemoryNetwork
from absa.models.tnet import TNet
from absa.readers.records import Task
from absa.settings import GROUPS, Settings

Values = Mapping[str, Any]

# The papers' settings.
_CATEGORY = {
    "dev_fraction": 1 / 6,
    "epochs": 100,
    "batch_size": 25,
    "optimizer": "adagrad",
    "learning_rate": 0.01,
    "freeze_vectors": False,
}
_LSTM = _CATEGORY | {"hidden_size": 300, "dropout": 0.7, "init_range": 0.01}
_AT = _LSTM | {"category_range": 0.01}
_CAN = _AT | {"penalty_weight": 0.1, "warmup": 0}
_GCAE = _CATEGORY | {"batch_size": 32, "filters": 100, "widths": (3, 4, 5), "dropout": 0.0}

_TERM = {
    "dev_fraction": 0.2,
    "epochs": 50,
    "batch_size": 64,
    "optimizer": "adam",
    "learning_rate": 0.001,
    "dropout": 0.3,
    "init_range": 0.01,
}
_MN = _TERM | {"layers": 1, "freeze_vectors": False, "entropy_threshold": 3.0}
_TNET = _TERM | {"hidden_size": 50, "layers": 2, "max_distance": 40, "freeze_vectors": True}
_TNET_CNN = _TNET | {"filters": 50, "widths": (3,)}
_TNET_ATT = _TNET | {"entropy_threshold": 4.0}

# Chosen on dev; docs/results.md says why. A model takes those that it has.
_TUNED_LSTM = {
    "optimizer": "adam",
    "learning_rate": 0.002,
    "averaging": 0.99,
    "patience": 5,
    "dropout": 0.5,
    "init_range": 0.1,
    "category_range": 0.5,
    "warmup": 5,
    "select": "both",
}
_TUNED_MN = {
    "learning_rate": 0.0005,
    "averaging": 0.99,
    "layers": 3,
    "dropout": 0.4,
    "init_range": 0.02,
    "freeze_vectors": True,
}
_TUNED_TNET = {"learning_rate": 0.005, "averaging": 0.99, "dropout": 0.6, "init_range": 0.05}


def _model(
    name: str,
    task: Task,
    module: Callable,
    paper: Values,
    tuned: Values,
    summary: str,
    **kind: bool,
) -> Architecture:
    tuned = {k: v for k, v in tuned.items() if k in paper or GROUPS[k] != "model"}
    published = {k: getattr(Settings(**paper), k) for k in tuned}
    defaults = {**paper, **tuned}
    return Architecture(name, task, module, defaults, summary=summary, paper=published, **kind)


def _single(name: str, module: Callable, penalty: Constraint, summary: str) -> Architecture:
    module = partial(module, penalty=penalty)
    return _model(name, "category", module, _CAN if penalty else _AT, _TUNED_LSTM, summary)


def _multi(name: str, penalty: Constraint, detection: Constraint, summary: str) -> Architecture:
    module = partial(CAN, penalty=penalty, multi_task=True, detection_penalty=detection)
    paper = (_CAN if penalty else _AT) | {"select": "accuracy"}
    return _model(name, "category", module, paper, _TUNED_LSTM, summary, detects=True)


_plain = partial(_model, attends=False)
_ALL = (
    _plain(
        "lstm", "category", MeanLSTM, _LSTM, _TUNED_LSTM, "mean LSTM state, blind to the aspect"
    ),
    _plain("gcae", "category", GCAE, _GCAE, {}, "convolutions gated by the category"),
    _single("at-lstm", CAN, None, "LSTM with attention for each category"),
    _single("atae-lstm", ATAE, None, "at-lstm whose LSTM also reads the category"),
    _single("at-can-rs", CAN, "rs", "at-lstm with sparse attention"),
    _single("at-can-ro", CAN, "ro", "at-lstm with orthogonal attention"),
    _single("atae-can-rs", ATAE, "rs", "atae-lstm with sparse attention"),
    _single("atae-can-ro", ATAE, "ro", "atae-lstm with orthogonal attention"),
    _multi("m-at-lstm", None, None, "at-lstm that also detects categories"),
    _multi("m-can-rs", "rs", None, "m-at-lstm with Rs on polarity"),
    _multi("m-can-ro", "ro", None, "m-at-lstm with Ro on polarity"),
    _multi("m-can-2rs", "rs", "rs", "m-at-lstm with Rs on both tasks"),
    _multi("m-can-2ro", "ro", "ro", "m-at-lstm with Ro on both tasks"),
    _model("mn", "term", MemoryNetwork, _MN, _TUNED_MN, "memory network"),
    _plain(
        "tnet-lf", "term", partial(TNet, adaptive=False), _TNET_CNN, _TUNED_TNET, "tnet, ungated"
    ),
    _plain("tnet", "term", TNet, _TNET_CNN, _TUNED_TNET, "transformation network with a CNN head"),
    _model("tnet-att", "term", TNet, _TNET_ATT, _TUNED_TNET, "tnet with an attention head"),
)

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
