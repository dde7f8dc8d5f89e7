"""Train a model, and save it with its scores and test predictions."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absa.cli import reading
from absa.cli.flags import add_device, add_recipe, flag
from absa.distributed.torchrun import from_first, join, place
from absa.errors import InputError
from absa.inference.classifier import Classifier
from absa.inference.saving import CONFIG, FILES
from absa.io.escaping import visible
from absa.io.folder import check_writable, find
from absa.models.registry import MODELS
from absa.settings import STANDARD
from absa.training import checkpoint
from absa.training.run import train

_TITLES = {
    "data": "data settings",
    "training": "training settings",
    "model": "model settings (`absa models NAME` shows which apply, and all defaults)",
    "pss": "progressive self-supervised attention, for term models",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME", help="one of those that `absa models` lists")
    add("--train", required=True, metavar="FILE", help="CSV, xlsx, JSONL, SemEval XML and others")
    add("--dev", metavar="FILE", help="chooses the epoch to keep; default: held out of --train")
    add("--test", metavar="FILE", help="scored once, at the end")
    add("--vectors", metavar="FILE", help="word vectors as text: plain, .gz or .zip")
    add("--out", required=True, metavar="DIR", type=Path, help="where to save")
    add("--overwrite", action="store_true", help="replace a model or unfinished run in DIR")
    add("--resume", action="store_true", help="go on with the unfinished run in DIR, if any")
    add_device(parser)
    add("--backend", metavar="B", help="force auto, native, triton, cuda or torch kernels")
    add("--quiet", action="store_true", help="show no progress")
    add_recipe(parser)
    reading.configure(parser)

    groups = {name: parser.add_argument_group(title) for name, title in _TITLES.items()}
    for name, about in _settings().items():
        shapes: dict[type, dict[str, Any]] = {
            bool: {"action": BooleanOptionalAction},
            str: {"choices": about["kind"].choices},
            int: {"type": int, "metavar": "N"},
            float: {"type": float, "metavar": "X"},
            tuple: {"type": int, "metavar": "N", "nargs": "+"},
        }
        groups[about["group"]].add_argument(
            flag(name), default=SUPPRESS, help=about["help"], **shapes[about["kind"].type]
        )


def _settings() -> dict[str, Mapping[str, Any]]:
    """The standard settings, and the options that built-in models have of their own."""
    return STANDARD | {
        name: {"group": "model", "kind": kind, "help": f"an option of {model.name}"}
        for model in MODELS.values()
        for name, kind in model.options.items()
    }


def run(arguments: Namespace) -> None:
    join(arguments.device)
    from_first(lambda: _claim(arguments.out, arguments.overwrite, arguments.resume))
    try:
        classifier = _train(arguments)
    except KeyboardInterrupt:
        if place().rank == 0 and checkpoint.exists(arguments.out):
            print("absa: the same command with --resume goes on from here", file=sys.stderr)
        raise
    if place().rank == 0:
        classifier.save_pretrained(arguments.out, overwrite=arguments.overwrite)
        checkpoint.remove(arguments.out)
        assert classifier.report is not None
        _summarise(classifier.report.metrics, arguments.out)


def _claim(out: Path, overwrite: bool, resume: bool) -> None:
    """Refuse a folder before the work, not after."""
    if resume and not overwrite and find(out, CONFIG) and not checkpoint.exists(out):
        raise InputError(f"{out} holds a finished model, so there is nothing to resume")
    check_writable(out, FILES, overwrite)
    if checkpoint.exists(out) and not resume:
        if not overwrite:
            raise InputError(f"{out} holds an unfinished run; add --resume, or else --overwrite")
        checkpoint.remove(out)


def _train(arguments: Namespace) -> Classifier:
    return train(
        arguments.model,
        reading.reader(arguments.train, arguments),
        dev=arguments.dev and reading.reader(arguments.dev, arguments),
        test=arguments.test and reading.reader(arguments.test, arguments),
        vectors=arguments.vectors,
        device=arguments.device,
        backend=arguments.backend,
        progress=not arguments.quiet,
        checkpoint=arguments.out,
        recipe=arguments.recipe,
        **{name: value for name, value in vars(arguments).items() if name in _settings()},
    )


def _summarise(metrics: dict[str, Any], out: Path) -> None:
    for role in ("dev", "test"):
        if scores := metrics[role]:
            line = "accuracy {accuracy:.2%}, macro-F1 {macro_f1:.2%}".format(**scores)
            if "detection" in scores:
                detection = "; detection P {precision:.2%}, R {recall:.2%}, F1 {f1:.2%}"
                line += detection.format(**scores["detection"])
            print(f"{role}: {line}")
    print(f"saved epoch {metrics['best_epoch']} to {visible(out)} (back end: {metrics['backend']})")
