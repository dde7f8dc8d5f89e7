"""One frozen configuration, resolved from the model, the recipe, the data and the flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from absa.data.schema import Schema
from absa.errors import InputError
from absa.models.architecture import Architecture
from absa.models.encoders import PRETRAINED, Data
from absa.models.registry import names, resolve
from absa.models.tagging import Tagged
from absa.settings import GROUPS, RECIPE, SWITCH, Layer, Settings, Values

_PARTS = {"encoder", "find_terms"}  # the settings that choose a model's parts
_SPLIT = ("seed", "dev_fraction", "binary", "drop")  # these decide which sentences are held out


@dataclass(frozen=True)
class Config:
    """A model and all of its settings. `origins` says where each value came from."""

    architecture: Architecture
    settings: Settings
    origins: Mapping[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, architecture: Architecture, *layers: Layer) -> "Config":
        """A later layer's values replace an earlier one's, and the first layer is the model's."""
        layers = (f"the model{architecture.encoder.where}", architecture.defaults), *layers
        values = {name: value for _, own in layers for name, value in own.items()}
        origins = {name: origin for origin, own in layers for name in own}
        own = tuple((name, values.pop(name)) for name in architecture.options)
        values.update(architecture.encoder.fixed)
        return cls(architecture, Settings(**values, own=own), origins)

    @classmethod
    def restore(cls, model: str | Architecture, values: Values) -> "Config":
        """The configuration whose `values` were stored."""
        architecture = compose(model, values)
        return cls.of(architecture, ("stored", architecture.checked(values)))

    @property
    def values(self) -> dict[str, Any]:
        """Those of the settings that have an effect."""
        model, settings = self.architecture, self.settings
        return {
            name: getattr(settings, name)
            for name, group in GROUPS.items()
            if (group not in ("model", "part") or name in model.defaults)
            and (group != "pss" or settings.pss)
            and name not in model.encoder.fixed
        } | dict(settings.own)

    def changed(self, **values: Any) -> "Config":
        return replace(self, settings=replace(self.settings, **values))

    def build(self, vectors: Tensor, schema: Schema) -> nn.Module:
        values = vars(self.settings) | dict(self.settings.own)
        keywords = {name: values[name] for name in self.architecture.keywords}
        return self.architecture.module(vectors, schema, **keywords)


def resolve_config(
    model: str | Architecture,
    flags: Values,
    data: Data | None = None,
    teacher: Config | None = None,
    resumed: Values | None = None,
) -> Config:
    """The configuration of a run. A flag that the model would ignore is refused.

    From weakest to strongest, values come from the model, the recipe, the data, being a `teacher`'s
    student, the run that is `resumed`, and the flags. The settings that decide how files are read
    never depend on `data`, so a call without it gives them.
    """
    if teacher and resolve(model).task != (task := teacher.architecture.task):
        raise InputError(
            f"the teacher classifies {task.plural}, and {resolve(model).name} does not; "
            f"students that fit: {names(lambda model: model.task == task)}"
        )
    finds = {"find_terms": True} if teacher and teacher.architecture.tags else {}
    architecture = compose(model, {**finds, **flags})
    recipe = flags.get("recipe", "tuned")
    if recipe != "tuned" and RECIPE.check("recipe", recipe) not in architecture.encoder.recipes:
        raise InputError("the papers have no recipe for an encoder; leave out recipe")
    used = {"recipe"} | (_PARTS - architecture.defaults.keys())
    given = architecture.checked({name: flags[name] for name in flags if name not in used})

    tuned = {k: v for k, v in architecture.defaults.items() if architecture.paper.get(k, v) != v}
    chosen = architecture.paper if recipe == "paper" else tuned
    layers: list[Layer] = [(f"the {recipe} recipe", chosen)]
    config = Config.of(architecture, *layers, ("given", given))
    _check_flags(config, given)

    if data and architecture.for_data:
        cause, values = architecture.for_data(config.settings, {**given, "recipe": recipe}, data)
        unsuited = {"learning_rate"} if "optimizer" in given else set()  # it suits the recipe's
        layers.append((cause, {name: values[name] for name in values.keys() - unsuited}))
    if data and data.vectors:
        layers.append(("the vector file", {"embedding_size": data.width}))
    if teacher:
        layers.append(("the teacher", finds | {name: teacher.values[name] for name in _SPLIT}))
    if teacher and recipe == "tuned":
        layers.append(("a student", architecture.encoder.for_student(data)))
    layers.append(("the resumed run", resumed or {}))
    applies = config.values.keys()
    layers = [(origin, {k: own[k] for k in own if k in applies}) for origin, own in layers]
    return Config.of(architecture, *layers, ("given", given))


def compose(model: str | Architecture, values: Values) -> Architecture:
    """The model with the encoder and the tagger that `values` ask for."""
    base = resolve(model)
    if base.base:
        base, values = base.base, {**base.defaults, **values}
    if base.defaults.keys() & _PARTS:  # a user's model has its own use for them
        return base
    encoder, can_tag = values.get("encoder"), base.task.has_spans
    tags = can_tag and encoder is not None
    if "find_terms" in values:
        tags = SWITCH.check("find_terms", values["find_terms"])
    if tags and not can_tag:
        raise InputError(f"find_terms needs a term model: {names(lambda m: m.task.has_spans)}")
    tagging = {"find_terms": True, "select": "both"} if tags else {}
    if encoder is None:
        module, defaults = partial(Tagged, network=base.module), {**base.defaults, **tagging}
        return (
            replace(base, module=module, defaults=defaults, tags=True, base=base) if tags else base
        )
    if not (head := _head(base)):
        raise InputError(f"{base.name} takes no encoder; models that do: {names(_head)}")
    defaults = {"encoder": encoder, **PRETRAINED.defaults, **head.func.defaults(base), **tagging}
    parts: dict[str, Any] = {"encoder": PRETRAINED, "for_data": PRETRAINED.for_data, "base": base}
    return replace(base, module=head, defaults=defaults, paper={}, tags=tags, **parts)


def _head(model: Architecture) -> Any:
    """What the model's own class names as its form on a pretrained encoder, if it attends."""
    module = partial(model.module)
    head = getattr(module.func, "__dict__", {}).get("on_encoder")
    return partial(head, **module.keywords) if head and model.attends else None


def _check_flags(config: Config, given: Values) -> None:
    model, mode = config.architecture, config.settings.pss
    for name in [name for name in given if name != "pss" and name not in config.values]:
        if GROUPS[name] == "part":
            raise InputError(f"{name} applies only with an encoder")
        where = " without pss" if GROUPS[name] == "pss" else model.encoder.where
        raise InputError(f"{name} does not apply to {model.name}{where}")

    def fits(model: Architecture) -> bool:
        return model.task.has_spans and (model.attends or mode == "kt")

    if mode and not fits(model):
        needs = "a term model" if mode == "kt" else "a term model with attention"
        raise InputError(
            f"pss {mode} needs {needs}, which {model.name} is not; models that fit: {names(fits)}"
        )
