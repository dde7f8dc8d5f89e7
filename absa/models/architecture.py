"""The description of a model that training, saving and the command line work from."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Any

from torch import nn

from absa.data.tasks import TASKS, Task
from absa.errors import InputError
from absa.models.encoders import WORD_VECTORS, Data, Encoder
from absa.settings import GROUPS, STANDARD, Kind, Layer, Settings, Values, kind_of


@dataclass(frozen=True)
class Architecture:
    """A named way to build a model. It goes wherever the name of a built-in model does.

    `dataclasses.replace(MODELS[name], name=...)` is a copy that does all that its original does.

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
        for_data: Returns the defaults that follow from the data, with a name for their cause. It
            gets the settings so far, those that were given, and the `Data`.
        encoder, base: Set by `compose`: what reads the words, and the model that it began from.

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
    for_data: Callable[[Settings, Values, Data], Layer] | None = None
    encoder: Encoder = field(default=WORD_VECTORS, repr=False)
    base: "Architecture | None" = field(default=None, repr=False)
    _check: InitVar[bool] = True  # the tests check the built-in models, so that no import has to

    def __post_init__(self, _check: bool) -> None:
        if self.task not in list(TASKS):
            raise InputError(f"task must be category or term, not {self.task!r}")
        vars(self).update(task=TASKS[self.task])
        if _check:
            vars(self).update(defaults=self.checked(self.defaults), paper=self.checked(self.paper))

    @property
    def finds(self) -> bool:
        """Whether the model finds aspects in plain text."""
        return self.detects or self.tags

    @property
    def keywords(self) -> list[str]:
        """The settings that `module` is called with."""
        taken = inspect.signature((self.base or self).module).parameters
        return [name for name in self.defaults if name in taken or name in self.encoder.keywords]

    @property
    def options(self) -> dict[str, Kind]:
        """The model's own options and their kinds. It may have its own use for a part's names."""
        base = self.base or self
        own = [name for name in base.keywords if GROUPS.get(name, "part") == "part"]
        return {name: kind_of(name, self.defaults[name]) for name in own if name in self.defaults}

    def checked(self, values: Values) -> dict[str, Any]:
        """The same values in plain Python, if each is that of a setting and is in its range."""
        kinds = {name: about["kind"] for name, about in STANDARD.items()} | self.options
        if unknown := [name for name in values if name not in kinds]:
            raise InputError(f"there is no setting {unknown[0]!r}")
        unset = {name for name in ("pss", "encoder") if values.get(name) is None}
        return {k: v if k in unset else kinds[k].check(k, v) for k, v in values.items()}
