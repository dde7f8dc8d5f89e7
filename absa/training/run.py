"""A whole run: from data to a trained classifier and its report."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.datasets import encode
from absa.data.examples import Example, hold_out
from absa.data.schema import Schema, collect_schema, initial_vectors
from absa.data.tokens import Tokenizer
from absa.distributed.torchrun import check_device, from_all, join, place
from absa.errors import InputError
from absa.evaluation.scoring import evaluate
from absa.inference.classifier import Classifier, Report
from absa.inference.prediction import classify
from absa.io.files import PathLike
from absa.models.architecture import Architecture
from absa.models.registry import resolve
from absa.models.selection import Selection, Source, listed, load
from absa.settings import Settings
from absa.training.checkpoint import Checkpoint, difference
from absa.training.loop import Trainer, seeded
from absa.training.progress import Progress
from absa.training.pss.stages import Stages, check_pss
from absa.training.schedule import on_plateau
from absa_kernels import use_backend


def build(
    model: str | Architecture,
    train: Source,
    *,
    vectors: PathLike | None = None,
    tokenizer: Tokenizer | None = None,
    **settings: Any,
) -> Classifier:
    """An untrained classifier with the words, categories and labels of `train`."""
    architecture = resolve(model)
    chosen = architecture.settings(settings)
    examples = load(train, "train", architecture, chosen, tokenizer=tokenizer).examples
    schema = collect_schema(examples, [], architecture.task, tokenizer)
    chosen, schema, table = _with_vectors(chosen, schema, vectors, settings)
    module = _fresh(architecture, table, schema, chosen, torch.device("cpu"))
    return Classifier(architecture, chosen, schema, module)


def train(
    model: str | Architecture,
    train: Source,
    *,
    dev: Source | None = None,
    test: Source | None = None,
    vectors: PathLike | None = None,
    tokenizer: Tokenizer | None = None,
    device: str | torch.device = "cpu",
    backend: str | None = None,
    progress: bool = False,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Classifier:
    """Train `model`, keep the weights that do best on `dev`, and score them once on `test`.

    Data is a path or a list of `Sentence`. Without `dev`, some of `train` is held out. `settings`
    replace the model's defaults, or with `recipe="paper"` its paper's. Each epoch is kept in the
    folder `checkpoint`, from which the same call goes on. Under torchrun, the processes train one
    model together, and each returns it.
    """
    architecture = resolve(model)
    device = check_device(join(device), backend)
    display = Progress(progress and place().rank == 0)
    run = Run(
        architecture, settings, train, dev, test, vectors, device, display, tokenizer, checkpoint
    )
    return run.finish(backend=backend)


class Run:
    """One model's data and starting weights. Finished again, it reuses the stages that it can."""

    def __init__(
        self,
        architecture: Architecture,
        changes: dict[str, Any],
        train: Source,
        dev: Source | None,
        test: Source | None,
        vectors: PathLike | None,
        device: torch.device,
        progress: Progress,
        tokenizer: Tokenizer | None = None,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.architecture, self.device, self.progress = architecture, device, progress
        settings = architecture.settings(changes)
        check_pss(architecture, settings.pss)
        schema, self.parts = _split(architecture, settings, train, dev, test, tokenizer)
        for role, part in self.parts.items():
            counts = "{aspects} aspects in {sentences} sentences".format(**part.summary())
            dropped = f"; dropped {listed(part.dropped)}" if part.dropped else ""
            progress.say(f"{role}: {counts}{dropped}")
        self.settings, self.schema, table = _with_vectors(
            settings, schema, vectors, changes, not progress.console.quiet
        )
        if vectors is None and settings.freeze_vectors:
            progress.say("warning: word vectors stay random; add --vectors or --no-freeze-vectors")
        self.data = {
            role: encode(part.examples, self.schema, architecture.task)
            for role, part in self.parts.items()
        }
        trainer = Trainer(self.data["dev"], self.settings, progress)
        if checkpoint is not None or place().size > 1:
            identity = self._identity(table)
            for rank, other in enumerate(identities := from_all(identity)):
                if change := difference(other, identities[0]):
                    raise InputError(
                        f"process {rank} must train as process 0 does, but has {change}"
                    )
            if checkpoint is not None:
                trainer.checkpoint = Checkpoint(Path(checkpoint), identity)
        fresh = partial(_fresh, architecture, table, self.schema, self.settings, device)
        self.stages = Stages(trainer, fresh, self.data["train"])

    def finish(self, backend: str | None = None, **pss_settings: Any) -> Classifier:
        """Train and score, with these of PSS's settings in place of the run's own."""
        settings = replace(self.settings, **pss_settings)
        data, task = self.data, self.architecture.task
        with use_backend(backend) as ran:
            (module, epoch, history), pss, mined = self.stages.run(settings)
            scores = {role: evaluate(module, data[role]) for role in data if role != "train"}
            predictions = classify(module, data["test"], task) if "test" in data else None
        if on_plateau(scores["dev"]):
            self.progress.say(
                "warning: the model gives every dev aspect the same label; train it for longer"
            )
        if (recall := scores["dev"].get("detection", {}).get("recall", 1)) < 0.5:
            self.progress.say(
                f"warning: the model detects only {recall:.0%} of dev's categories, so it will "
                "miss many in plain text; raise --patience, or give it more data"
            )
        metrics = {
            "model": self.architecture.name,
            "backend": "+".join(sorted(ran)) or "torch",  # gcae calls no kernel
            "device": str(self.device),
            "dev": scores["dev"],
            "test": scores.get("test"),
            "best_epoch": epoch,
            **({"pss": pss} if pss else {}),
            "data": {role: part.summary() for role, part in self.parts.items()},
            "epoch_seconds": [entry["seconds"] for entry in history],
            "history": history,
        }
        classifier = Classifier(self.architecture, settings, self.schema, module.eval())
        classifier.report = Report(metrics=metrics, predictions=predictions, mined=mined)
        return classifier

    def _identity(self, table: Tensor) -> dict[str, Any]:
        """All that decides the weights."""
        fields = [*vars(self.data["train"]).values(), *vars(self.data["dev"]).values()]
        return {
            "model": self.architecture.name,
            **self.architecture.values(self.settings),
            "data checksum": _checksum(each for each in fields if isinstance(each, np.ndarray)),
            "vectors checksum": _checksum([table.numpy()]),
        }


def _checksum(arrays: Iterable[np.ndarray]) -> str:
    return f"{reduce(lambda crc, array: zlib.crc32(array.data, crc), arrays, 0):08x}"


def _split(
    architecture: Architecture,
    settings: Settings,
    train: Source,
    dev: Source | None,
    test: Source | None,
    tokenizer: Tokenizer | None,
) -> tuple[Schema, dict[str, Selection]]:
    whole = load(train, "train", architecture, settings, tokenizer=tokenizer)
    kept, held = whole.examples, list[Example]()
    if dev is None:
        kept, held = hold_out(kept, settings.dev_fraction, settings.seed)
    schema = collect_schema(kept, held, architecture.task, tokenizer)
    parts = {"train": replace(whole, examples=kept), "dev": Selection(held, {})}
    for role, source in (("dev", dev), ("test", test)):
        if source is not None:
            parts[role] = load(source, role, architecture, settings, schema)
    return schema, parts


def _with_vectors(
    settings: Settings,
    schema: Schema,
    path: PathLike | None,
    given: dict[str, Any],
    progress: bool = False,
) -> tuple[Settings, Schema, Tensor]:
    schema, table = initial_vectors(
        schema,
        path,
        width=settings.embedding_size,
        keep=settings.keep_vectors,
        seed=settings.seed,
        progress=progress,
    )
    width = table.shape[1]
    if given.get("embedding_size", width) != width:
        raise InputError(f"embedding_size is {settings.embedding_size}, but {path} has {width}")
    return replace(settings, embedding_size=width), schema, table


def _fresh(
    architecture: Architecture,
    table: Tensor,
    schema: Schema,
    settings: Settings,
    device: torch.device,
) -> nn.Module:
    """The same starting weights every time, so that PSS differs from its baseline by PSS alone."""
    with seeded(settings.seed):
        return architecture.build(table.clone(), schema, settings).to(device)
