"""The description of a model that training, saving and the command line work from."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from torch import Tensor, nn

from absa.data.schema import Schema
from absa.errors import InputError
from absa.readers.records import Task
from absa.settings import GROUPS, RECIPE, Settings


@dataclass(frozen=True)
class Architecture:
    """A named way to build a module that maps a batch of its `task` to an `Output`.

    `module(vectors, schema, **keywords)` builds it. The keywords are those of its parameters that
    `defaults` names, with the run's values. `attends` and `detects` say that the output has
    `attention` and `detection`. `paper` has the published values where `defaults` has others.
    """

    name: str
    task: Task
    module: Callable[..., nn.Module]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    attends: bool = True
    detects: bool = False
    summary: str = ""
    paper: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.task not in ("category", "term"):
            raise InputError(f"task must be category or term, not {self.task!r}")
        self.settings({})

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        """A recipe's values with `changes`. One that this model would ignore is refused."""
        changes = dict(changes)
        RECIPE.check("recipe", recipe := changes.pop("recipe", "tuned"))
        values = {**self.defaults, **(self.paper if recipe == "paper" else {}), **changes}
        if unknown := [name for name in values if name not in GROUPS]:
            raise InputError(f"there is no setting {unknown[0]!r}")
        settings = Settings(**values)
        for name in changes:
            if name != "pss" and name not in self.values(settings):
                needs = " without pss" if GROUPS[name] == "pss" else ""
                raise InputError(f"{name} does not apply to {self.name}{needs}")
        return settings

    def values(self, settings: Settings) -> dict[str, Any]:
        """Those of the settings that have an effect."""
        return {
            name: value
            for name, value in vars(settings).items()
            if (GROUPS[name] != "model" or name in self.defaults)
            and (GROUPS[name] != "pss" or settings.pss)
        }

    def build(self, vectors: Tensor, schema: Schema, settings: Settings) -> nn.Module:
        taken = inspect.signature(self.module).parameters
        keywords = {name: getattr(settings, name) for name in self.defaults if name in taken}
        return self.module(vectors, schema, **keywords)
