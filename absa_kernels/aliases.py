"""Keeps the module paths of earlier releases importable, for old programs and for pickles."""

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Moved = Mapping[str, str | tuple[str, ...]]  # several new paths for a module that was split


def _each(old: str, new: str, names: str) -> Moved:
    return {f"absa_kernels.{old}{name}": f"absa_kernels.{new}{name}" for name in names.split()}


_IN_EVERY_OP = "functional inputs native op triton"

MOVED: Moved = {
    **_each("", "core.", "op plan precision tracing"),
    **_each("", "layout.", "checks padded ragged spans"),
    **_each("attention.", "ops.attention.", f"{_IN_EVERY_OP} buffers checks modules reference"),
    **_each("attention.triton_", "ops.attention.triton.", "backward forward gradients rows"),
    **_each("backends.", "core.", "parity probe samples"),
    **_each("dense.", "ops.linear.", _IN_EVERY_OP),
    **_each("dense.triton_", "ops.linear.triton.", "kernels"),
    **_each("gate.", "ops.highway.", f"{_IN_EVERY_OP} reference"),
    **_each("gate.triton_", "ops.highway.triton.", "kernels"),
    **_each("lstm.", "ops.recurrent.", f"{_IN_EVERY_OP} cuda layer reference"),
    **_each("lstm.triton_", "ops.recurrent.triton.", "cell resident stepwise"),
    **_each("measure.", "diagnostics.timings.", "attention lstm workload"),
    **_each("penalty.", "ops.penalty.", f"{_IN_EVERY_OP} kinds reference"),
    **_each("penalty.triton_", "ops.penalty.triton.", "kernels terms"),
    **_each("triton_common.", "backends.triton.", "cells launch numerics"),
    "absa_kernels.lstm.modules": (
        "absa_kernels.ops.recurrent.modules",
        "absa_kernels.adoption.conversion",
    ),
    "absa_kernels.selfcheck": "absa_kernels.diagnostics.check",
    "absa_kernels.triton_common.spans": "absa_kernels.backends.triton.sentences",
}


class _Finder:
    """An import hook that answers an old module path with the module that took its place."""

    def __init__(self, moved: Moved) -> None:
        self.moved = moved
        self.packages = {old.rpartition(".")[0] for old in moved}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        if name in self.moved:
            return ModuleSpec(name, loader)
        # A package that is gone stays as an empty one, to hold its modules' aliases.
        return ModuleSpec(name, None, is_package=True) if name in self.packages else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = self.moved[module.__name__]
        if isinstance(new, str):
            sys.modules[module.__name__] = importlib.import_module(new)
            return
        for part in map(importlib.import_module, reversed(new)):
            vars(module).update({k: v for k, v in vars(part).items() if not k.startswith("__")})


def install(moved: Moved) -> None:
    """Makes each old module path in `moved` import as the new one. Real modules come first."""
    sys.meta_path.append(_Finder(moved))
