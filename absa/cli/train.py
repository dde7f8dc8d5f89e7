"""Train a model, and save it with its scores and test predictions.

  absa train --train train.csv --test test.csv --out runs/can

Every file and the folder are checked first. After each epoch the model is
scored on dev data, and the best epoch is saved. Only then is the test data
scored, once. If that fails, the saved model is whole, and --resume tries the
scoring again. The command ends by comparing the model with two baselines. On
one CPU, the same seed, thread count and back end give the same weights.

A setting is also a keyword of absa.train: --batch-size 8 is batch_size=8. Its
default follows from the model, the recipe and the data, as absa models NAME
shows. A setting that the model lacks is refused.

Only one run can use DIR at a time. What it does depends on what DIR holds:

                       no flag   --resume   --overwrite   both
  an unfinished run    refuses   goes on    starts again  goes on
  a finished model     refuses   refuses    starts        starts
  one of each          refuses   refuses    starts again  goes on

An older model is replaced only when the new one is finished.
"""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absa.cli import reading
from absa.cli.flags import add_device, add_recipe, flag
from absa.distributed.torchrun import from_first, join, place
from absa.errors import InputError
from absa.evaluation.metrics import constant_note
from absa.inference.classifier import Classifier
from absa.inference.saving import FILES, WEIGHTS, Report, save_report
from absa.io.escaping import visible
from absa.io.folder import check_apart, check_writable, find
from absa.models.corpus import Sources
from absa.models.registry import MODELS
from absa.settings import STANDARD
from absa.training import checkpoint
from absa.training.run import Run
from absa.training.verdict import comparison

_INPUTS = "train", "dev", "test", "vectors", "texts"
_TITLES = {
    "data": "data settings",
    "training": "training settings",
    "model": "model settings (`absa models NAME` shows which apply, and all defaults)",
    "part": "a pretrained encoder, and finding terms",
    "pss": "progressive self-supervised attention, for term models",
}
_SHAPES: dict[type, dict[str, Any]] = {
    bool: {"action": BooleanOptionalAction},
    str: {"metavar": "NAME"},
    int: {"type": int, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    tuple: {"type": int, "metavar": "N", "nargs": "+"},
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", default="m-can-2ro", metavar="NAME", help="see absa models (default: m-can-2ro)")
    add("--train", required=True, metavar="FILE", help="CSV, xlsx, JSONL, SemEval XML and others")
    add_run(parser)


def add_run(parser: ArgumentParser) -> None:
    """The flags that `absa distil` has too."""
    add = parser.add_argument
    add("--dev", metavar="FILE", help="chooses the epoch to keep; default: held out of --train")
    add("--test", metavar="FILE", help="scored once, at the end")
    add("--vectors", metavar="FILE", help="word vectors as text: plain, .gz or .zip")
    add("--out", required=True, metavar="DIR", type=Path, help="where to save")
    add("--overwrite", action="store_true", help="replace a model or unfinished run in DIR")
    add("--resume", action="store_true", help="go on with the unfinished run in DIR, if any")
    add_device(parser)
    add("--backend", metavar="B", help="force auto, native, triton, cuda or torch kernels")
    add("--quiet", action="store_true", help="show no progress")
    add_settings(parser)


def add_settings(parser: ArgumentParser) -> None:
    """The flags that decide a configuration, apart from those that name files."""
    add_recipe(parser)
    reading.configure(parser)
    groups = {name: parser.add_argument_group(title) for name, title in _TITLES.items()}
    for name, about in _settings().items():
        kind = about["kind"]
        shape = {"choices": kind.choices} if kind.choices else _SHAPES[kind.type]
        groups[about["group"]].add_argument(
            flag(name), default=SUPPRESS, help=about["help"], **shape
        )


def _settings() -> dict[str, Mapping[str, Any]]:
    """The standard settings, and the options that built-in models have of their own."""
    return STANDARD | {
        name: {"group": "model", "kind": kind, "help": f"an option of {model.name}"}
        for model in MODELS.values()
        for name, kind in model.options.items()
    }


def run(arguments: Namespace) -> None:
    carry_out(arguments, arguments.model, sources(arguments))


def flags(arguments: Namespace) -> dict[str, Any]:
    names = {*_settings(), "recipe"}
    return {name: value for name, value in vars(arguments).items() if name in names}


def sources(arguments: Namespace) -> Sources:
    files = arguments.train, arguments.dev, arguments.test
    train, dev, test = (file and reading.reader(file, arguments) for file in files)
    return Sources(train, dev, test, arguments.vectors)


def carry_out(arguments: Namespace, model: str, data: Sources) -> None:
    """Trains, saves and reports."""
    device, out = join(arguments.device), arguments.out
    inputs = [path for role in _INPUTS if (path := getattr(arguments, role, None))]
    for name in FILES:
        check_apart(out / name, inputs)
    with checkpoint.claimed(out):
        overwrite = from_first(lambda: _may_replace(out, arguments.overwrite, arguments.resume))
        try:
            how = device, arguments.backend, not arguments.quiet, out
            training = Run(model, flags(arguments), data, *how)
            classifier = training.fit()
            if place().rank > 0:
                return
            classifier.save_pretrained(out, overwrite=overwrite)
            report = _score(training, classifier, out)
        except KeyboardInterrupt:
            if place().rank == 0 and checkpoint.stages(out):
                print("absa: the same command with --resume goes on from here", file=sys.stderr)
            raise
        checkpoint.remove(out)
    _summarise(report.metrics, out, training.advice(report))


def _may_replace(out: Path, overwrite: bool, resume: bool) -> bool:
    """Whether a model in `out` may be replaced. A folder is refused before the work, not after."""
    unfinished = checkpoint.stages(out)
    if resume and not overwrite and (weights := find(out, WEIGHTS)):
        if not unfinished:
            raise InputError(f"{out} holds a finished model, so there is nothing to resume")
        overwrite = checkpoint.ended_in(out, weights)  # the run stopped after it had saved
    check_writable(out, FILES, overwrite)
    if unfinished and not resume:
        if not overwrite:
            raise InputError(f"{out} holds an unfinished run; add --resume, or else --overwrite")
        checkpoint.remove(out)
    return overwrite


def _score(training: Run, classifier: Classifier, out: Path) -> Report:
    """Adds the report to the saved model, which no failure here can take away."""
    try:
        report = training.score(classifier)
        save_report(out, classifier)
    except Exception as error:
        cause = error if isinstance(error, InputError) else repr(error)
        raise InputError(
            f"the model is saved in {out}, but reporting on it failed: {cause}; "
            "the same command with --resume tries the report again"
        ) from error
    return report


def _summarise(metrics: dict[str, Any], out: Path, advice: str | None) -> None:
    for role in ("dev", "test"):
        if scores := metrics[role]:
            line = "accuracy {accuracy:.2%}, macro-F1 {macro_f1:.2%}".format(**scores)
            if "detection" in scores:
                detection = "; detection P {precision:.2%}, R {recall:.2%}, F1 {f1:.2%}"
                line += detection.format(**scores["detection"])
                line += f"; pair F1 {scores['pairs']['f1']:.2%}"
            print(f"{role}: {line}{constant_note(scores)}")
    print(comparison(metrics["baselines"]))
    if advice:
        print(f"warning: {advice}")
    print(f"saved epoch {metrics['best_epoch']} to {visible(out)} (back end: {metrics['backend']})")
