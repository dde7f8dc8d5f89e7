"""What the settings `encoder` and `find_terms` make of a model: another module, other defaults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from absa.errors import InputError
from absa.models.architecture import Architecture
from absa.models.can import CAN
from absa.models.heads import TransformerCAN, TransformerTerms
from absa.models.registry import MODELS, names, resolve
from absa.models.tagging import Tagged
from absa.settings import SWITCH, Kind, Settings

_ENCODER = {"dropout": 0.1, "encoder_rate": 2e-4, "frozen_layers": 0, "mixed_precision": True}
_TUNING = {"dev_fraction": 0.1, "epochs": 4, "patience": 20, "batch_size": 16}
_TUNING |= {"learning_rate": 1e-3, "adversarial": 0.15}
_WITHOUT_ENCODER = ("keep_vectors", "embedding_size", "optimizer", "averaging")
_STEPS, _MOST_EPOCHS = 300, 20  # on small data
_ADVERSARIAL_FROM = 1_000  # sentences; it lowers dev accuracy on 300, and raises it on 2,000


@dataclass(frozen=True, kw_only=True)
class Variant(Architecture):
    """A model that has its `base`'s name, and is saved as that with further settings."""

    base: Architecture
    keywords: tuple[str, ...]  # the settings that the module takes

    @property
    def options(self) -> dict[str, Kind]:
        return self.base.options

    def values(self, settings: Settings) -> dict[str, Any]:
        idle = _WITHOUT_ENCODER if "encoder" in self.defaults else ()
        return {name: value for name, value in super().values(settings).items() if name not in idle}

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        try:
            return super().settings(changes)
        except InputError as error:
            if "encoder" in self.defaults and str(error).endswith(f"apply to {self.name}"):
                raise InputError(f"{error} on an encoder") from None
            raise

    def _keywords(self) -> list[str]:
        return list(self.keywords)


def varied(
    model: str | Architecture, changes: Mapping[str, Any]
) -> tuple[Architecture, dict[str, Any]]:
    """The model that `changes` ask for, and those of them that are still to be applied."""
    base, changes = resolve(model), dict(changes)
    if isinstance(base, Variant):
        chosen = {k: base.defaults[k] for k in ("encoder", "find_terms") if k in base.defaults}
        base, changes = base.base, chosen | changes
    if base.defaults.keys() & {"encoder", "find_terms"}:  # a user's model has its own use for them
        return base, changes
    encoder = changes.pop("encoder", None)
    finds = changes.pop("find_terms", encoder is not None and base.task.has_spans)
    if SWITCH.check("find_terms", finds) and not base.task.has_spans:
        raise InputError(f"find_terms needs a term model: {names(lambda m: m.task.has_spans)}")
    if encoder is not None:
        if changes.get("recipe") == "paper":
            raise InputError("the papers have no recipe for an encoder; leave out recipe")
        return _on_encoder(base, encoder, finds), changes
    if needless := (changes.keys() & {*_ENCODER, "adversarial"}) - {"dropout", *base.defaults}:
        raise InputError(f"{min(needless)} applies only with an encoder")
    return _finding(base) if finds else base, changes


def takes_encoder(model: Architecture) -> bool:
    is_can = getattr(model.module, "func", model.module) is CAN
    return MODELS.get(model.name) is model and (is_can or model.name == "tnet-att")


def gently(settings: Settings, given: Mapping[str, Any], width: int, sentences: int) -> Settings:
    """The settings for an encoder of this width and this much data. Those that are `given` stay."""
    steps = math.ceil(sentences / settings.batch_size)
    suited: dict[str, Any] = {
        "encoder_rate": float(f"{settings.encoder_rate * min(384 / width, 1) ** 2:.2g}"),
        "epochs": max(settings.epochs, min(math.ceil(_STEPS / steps), _MOST_EPOCHS)),
    }
    if sentences < _ADVERSARIAL_FROM:
        suited["adversarial"] = 0.0
    return replace(settings, **{name: value for name, value in suited.items() if name not in given})


def _on_encoder(base: Architecture, encoder: Any, finds: bool) -> Variant:
    if not takes_encoder(base):
        raise InputError(f"{base.name} takes no encoder; models that do: {names(takes_encoder)}")
    defaults: dict[str, Any] = {"encoder": encoder, **_ENCODER, **_TUNING}
    keywords = tuple(_ENCODER)
    if base.task.has_spans:
        module: Any = TransformerTerms
        defaults |= {"find_terms": finds, "entropy_threshold": 4.0, "rounds": 3, "round_epochs": 1}
        defaults |= {"select": "both"} if finds else {}
        keywords += ("find_terms",)
    else:
        module = partial(TransformerCAN, **getattr(base.module, "keywords", {}))
        if "penalty_weight" in base.defaults:
            defaults |= {"penalty_weight": 0.1, "warmup": 1}
        if base.detects:
            defaults |= {"select": "both", "opinion_free": True, "blend": False}
    return _variant(base, module, defaults, keywords, tags=finds)


def _finding(base: Architecture) -> Variant:
    module = partial(Tagged, network=base.module)
    defaults = {**base.defaults, "find_terms": True, "select": "both"}
    return _variant(base, module, defaults, tuple(base._keywords()), tags=True, paper=base.paper)


def _variant(
    base: Architecture, module: Any, defaults: dict, keywords: tuple[str, ...], **more: Any
) -> Variant:
    same: dict[str, Any] = {name: getattr(base, name) for name in ("attends", "detects", "summary")}
    return Variant(
        base.name, base.task, module, defaults, base=base, keywords=keywords, **same, **more
    )
