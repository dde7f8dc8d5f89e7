"""The description of a model that training, saving and the command line work from."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from torch import Tensor, nn

from absa.data.schema import Schema
from absa.data.tasks import TASKS, Task
from absa.errors import InputError
from absa.settings import GROUPS, RECIPE, Kind, Settings, kind_of

# A user's model may have had options of these names before they became standard settings.
_LATER = (
    "find_terms",
    "encoder",
    "encoder_rate",
    "frozen_layers",
    "mixed_precision",
    "adversarial",
)


@dataclass(frozen=True)
class Architecture:
    """A named way to build a model. It goes wherever the name of a built-in model does.

    Args:
        name: The name in messages and in a saved folder.
        task: "category" or "term". The module is called with a `CategoryBatch` or a `TermBatch`,
            and returns an `Output`.
        module: Called as `module(vectors, schema, **keywords)` to build the `nn.Module`. `vectors`
            is `[words, width]`. The keywords are those of its parameters that `defaults` names,
            with the run's values.
        defaults: Settings, and their values for this model. A name that is no standard setting
            but a parameter of `module` is an option of the model's own. It takes values of its
            default's type, and is set and saved like any other setting.
        attends: Whether the output has `attention`.
        detects: Whether the output has `detection`.
        tags: Whether the output has `tags`, as that of a model with `find_terms` does.
        summary: A line for `absa models`.
        paper: What `recipe="paper"` changes in `defaults`.

    Raises:
        InputError: The task is unknown, or a default is unknown or out of range.

    Example:
        >>> class Bag(torch.nn.Module):
        ...     def __init__(self, vectors, schema, *, scale):
        ...         super().__init__()
        ...         self.scale = scale
        ...         self.votes = torch.nn.Embedding(len(vectors), len(schema.labels))
        ...
        ...     def forward(self, batch):
        ...         votes = ragged.mean(self.votes(batch.words), **batch.layout)
        ...         return absa.Output(self.scale * votes)
        >>> bag = absa.Architecture("bag", "term", Bag, {"scale": 1.0}, attends=False)
        >>> absa.train(bag, reviews, epochs=1, scale=2).settings["scale"]
        2.0
    """

    name: str
    task: Task
    module: Callable[..., nn.Module]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    attends: bool = True
    detects: bool = False
    tags: bool = False
    summary: str = ""
    paper: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.task not in list(TASKS):
            raise InputError(f"task must be category or term, not {self.task!r}")
        object.__setattr__(self, "task", TASKS[self.task])
        self.settings({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, task=TASKS[state["task"]])  # release 0.1.0 pickled a plain string

    @property
    def finds(self) -> bool:
        """Whether the model finds aspects in plain text."""
        return self.detects or self.tags

    @property
    def options(self) -> dict[str, Kind]:
        """The model's own options, and the values that each takes."""
        own = [name for name in self._keywords() if name not in GROUPS or name in _LATER]
        return {name: kind_of(name, self.defaults[name]) for name in own}

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        """A recipe's values with `changes`. One that this model would ignore is refused."""
        changes = dict(changes)
        RECIPE.check("recipe", recipe := changes.pop("recipe", "tuned"))
        published = self.paper if recipe == "paper" else {}
        settings = self.restore({**self.defaults, **published, **changes})
        for name in changes:
            if name != "pss" and name not in self.values(settings):
                needs = " without pss" if GROUPS[name] == "pss" else ""
                raise InputError(f"{name} does not apply to {self.name}{needs}")
        return settings

    def restore(self, values: Mapping[str, Any]) -> Settings:
        """The settings whose `values` these are."""
        values = {name: self.defaults[name] for name in self.options} | dict(values)
        own = [(name, kind.check(name, values.pop(name))) for name, kind in self.options.items()]
        if unknown := [name for name in values if name not in GROUPS]:
            raise InputError(f"there is no setting {unknown[0]!r}")
        return Settings(**values, own=tuple(own))

    def values(self, settings: Settings) -> dict[str, Any]:
        """Those of the settings that have an effect."""
        return {
            name: getattr(settings, name)
            for name, group in GROUPS.items()
            if (group != "model" or name in self.defaults) and (group != "pss" or settings.pss)
        } | dict(settings.own)

    def build(self, vectors: Tensor, schema: Schema, settings: Settings) -> nn.Module:
        values = vars(settings) | dict(settings.own)
        return self.module(vectors, schema, **{name: values[name] for name in self._keywords()})

    def _keywords(self) -> list[str]:
        taken = inspect.signature(self.module).parameters
        return [name for name in self.defaults if name in taken]
