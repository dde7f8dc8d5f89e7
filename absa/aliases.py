"""Module paths of earlier releases, and the modules that they stand for."""

import importlib
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Moved = Mapping[str, str | tuple[str, ...]]  # several new paths for a module that was split


def _each(old: str, new: str, names: str) -> Moved:
    return {f"absa.{old}{name}": f"absa.{new}{name}" for name in names.split()}


MOVED: Moved = {
    **_each("", "distributed.", "sharding torchrun"),
    **_each("", "inference.", "classifier prediction questions rows saving streaming"),
    **_each("", "io.", "escaping folder"),
    **_each("data.", "io.", "archives download files"),
    **_each("data.", "readers.", "columns lists records rows tables values"),
    **_each("training.", "evaluation.", "assessment metrics"),
    **_each("training.", "training.pss.", "mining stages"),
    "absa.comparison": ("absa.inference.comparison", "absa.evaluation.significance"),
    "absa.data.formats": "absa.readers.registry",
    "absa.data.lines": "absa.readers.formats.triples",
    "absa.data.markup": "absa.readers.formats.semeval",
    "absa.data.objects": "absa.readers.formats.jsonl",
    "absa.data.readers": "absa.readers.reader",
    "absa.data.semeval": "absa.readers.formats.semeval",
    "absa.data.spans": "absa.readers.terms",
    "absa.data.workbooks": "absa.readers.formats.workbook",
    "absa.preparation": "absa.models.selection",
    "absa.run": "absa.training.run",
    "absa.stock": "absa.demo.stock",
    "absa.training.evaluation": "absa.evaluation.scoring",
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
