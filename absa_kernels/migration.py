"""Opens the pickles of earlier releases, which name each class and function by its module then.

Every such module that is gone is imported as a stand-in, which holds only the names in its table.
Exported programs need nothing here: the ops keep their released schemas (`Definition.added`).
"""

import pkgutil
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

Moved = Mapping[str, Mapping[str, str]]  # by old module and then old name, today's "module:name"


def _public(names: str) -> dict[str, str]:
    return {name: f"absa_kernels:{name}" for name in names.split()}


MOVED: Moved = {
    "absa_kernels.attention.functional": _public(
        "AttentionOutput additive_attention dot_attention"
    ),
    "absa_kernels.attention.modules": _public("AdditiveAttention BilinearAttention"),
    "absa_kernels.dense.functional": _public("linear"),
    "absa_kernels.gate.functional": _public("highway"),
    "absa_kernels.lstm.functional": _public("lstm_recurrence"),
    "absa_kernels.lstm.modules": _public("LSTM convert"),
    "absa_kernels.penalty.functional": _public("attention_penalty"),
    "absa_kernels.penalty.kinds": _public("Orthogonal Sparse Supervised"),
    "absa_kernels.adoption.conversion": {
        **_public("convert revert"),
        "_new_derived": "absa_kernels.migration:new_subclass_layer",
    },
    "absa_kernels.ops.highway.functional": _public("highway"),
    "absa_kernels.ops.linear.functional": _public("linear"),
    "absa_kernels.ops.penalty.functional": _public("attention_penalty"),
}


def new_subclass_layer(subclass: type) -> Any:
    """431261e began the pickle of a converted subclass with a call of this."""
    layer: Any = object.__new__(subclass)
    vars(layer)["_absa_kernels"] = {}
    return layer


def upgrade_layer(state: dict[str, Any]) -> None:
    """431261e gave a frozen layer two attributes of its own."""
    if isinstance(state.get("_frozen"), torch.dtype):
        state.pop("_packed", None)
        state["_absa_kernels"] = {"dtype": state.pop("_frozen"), "wider": {}, "tied": False}


class _StandIns:
    """An import hook. It comes after the others, so a module that still exists is not its job."""

    def __init__(self, moved: Moved) -> None:
        self.moved = moved

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        known = any(f"{old}.".startswith(f"{name}.") for old in self.moved)
        return ModuleSpec(name, loader, is_package=True) if known else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in self.moved.get(module.__name__, {}).items():
            setattr(module, name, pkgutil.resolve_name(home))


def install(moved: Moved) -> None:
    sys.meta_path.append(_StandIns(moved))
