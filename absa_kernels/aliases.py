"""Keeps the module paths of earlier releases importable, for old programs and for pickles."""

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    """An import hook that answers an old module path with the module that took its place."""

    def __init__(self, moved: Mapping[str, str]) -> None:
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
        sys.modules[module.__name__] = importlib.import_module(self.moved[module.__name__])


def install(moved: Mapping[str, str]) -> None:
    """Makes each old module path in `moved` import as the new one. Real modules come first."""
    sys.meta_path.append(_Finder(moved))
