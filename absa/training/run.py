"""A whole run: from data to a trained classifier and its report."""

import zlib
from collections.abc import Iterable
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from absa.data.datasets import CategoryDataset, Dataset
from absa.data.examples import Example, hold_out, hold_out_bare
from absa.data.pretrained import Pretrained
from absa.data.schema import (
    MASK,
    UNKNOWN,
    Schema,
    collect_schema,
    initial_vectors,
    pretrained_only,
    unfiltered,
)
from absa.data.tagging import TaggedTerms
from absa.data.tokens import Tokenizer
from absa.distributed.torchrun import check_device, from_first, join, place
from absa.errors import InputError
from absa.evaluation.baselines import BagOfWords
from absa.evaluation.metrics import constant_heads
from absa.evaluation.scoring import evaluate
from absa.inference.classifier import Classifier
from absa.inference.prediction import classify
from absa.inference.saving import Report
from absa.io.files import PathLike, log
from absa.models.architecture import Architecture
from absa.models.blend import attach
from absa.models.recipes import NETWORK_ALONE, as_begun, suited, widened
from absa.models.selection import Selection, Source, listed, load
from absa.models.variants import Variant, gently, varied
from absa.readers.records import Sentence
from absa.settings import Settings
from absa.training import verdict
from absa.training.blending import Fitted, fit_blend
from absa.training.checkpoint import Checkpoint, begun, check_agreement, claimed
from absa.training.loop import seeded
from absa.training.progress import Progress
from absa.training.pss.stages import Stages, check_pss
from absa.training.schedule import on_plateau
from absa.training.tuning import Tuner
from absa_kernels import use_backend

_ROLES = ("train", "dev", "test")
MODEL_LABELLED = "model-labelled"  # the further part that a student's data has


def build(
    model: str | Architecture,
    train: Source,
    *,
    vectors: PathLike | None = None,
    tokenizer: Tokenizer | None = None,
    **settings: Any,
) -> Classifier:
    """Builds an untrained classifier, for a training loop of your own.

    Args:
        model: A name in `MODELS`, or an `Architecture`.
        train: A path, a `Reader` or a list of `Sentence`. It gives the schema.
        vectors: A file of word vectors. Without one, words start at random.
        tokenizer: A function from a text to its words, in place of the built-in one.
        **settings: Changes to the model's defaults, as for `train`.

    Returns:
        A classifier on the CPU, whose `module` has its starting weights.

    Raises:
        InputError: A file or a setting cannot be used.

    Example:
        >>> classifier = absa.build("at-lstm", reviews, hidden_size=8)
        >>> classifier.schema.categories
        ('food', 'service')
    """
    architecture, settings = varied(model, settings)
    chosen = architecture.settings(settings)
    examples = load(train, "train", architecture, chosen, tokenizer=tokenizer).examples
    schema = collect_schema(examples, [], architecture.task, tokenizer)
    if _has_encoder(architecture):
        chosen, schema, table = _with_encoder(chosen, schema, vectors, settings, examples)
    else:
        chosen = widened(architecture, chosen, settings, len(examples), vectors is not None)
        chosen, schema, table = _with_vectors(chosen, schema, vectors, settings)
    return Classifier(architecture, chosen, schema, _fresh(architecture, table, schema, chosen))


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
    """Trains a model, keeps the weights that do best on `dev`, and scores them once on `test`.

    Under torchrun, the processes train one model together, and each returns it.

    Args:
        model: A name in `MODELS`, or an `Architecture`.
        train: Labelled data: a path, a `Reader` or a list of `Sentence`.
        dev: The data that chooses the epoch to keep. By default some of `train` is held out.
        test: Data to score once, at the end.
        vectors: A file of word vectors. Without one, words start at random.
        tokenizer: A function from a text to its words, in place of the built-in one.
        device: The torch device to train on.
        backend: The kernels to force: "auto", "native", "triton", "cuda" or "torch".
        progress: Whether to show progress on standard error.
        checkpoint: A folder that keeps each finished epoch. The same call goes on from there.
        **settings: Changes to the model's defaults, such as `epochs=10`. `recipe="paper"` starts
            from the paper's settings instead. `encoder` names a pretrained encoder to use in place
            of word vectors, and `find_terms=True` teaches a term model to find terms.

    Returns:
        The trained classifier, with its `report`. If the final scoring fails, a warning is logged
        and the classifier is still returned, with only what training measured in its report.

    Raises:
        InputError: A file, a setting or the device cannot be used, or another run is using the
            `checkpoint` folder.

    Example:
        >>> classifier = absa.train("m-can-2ro", reviews, test=reviews, hidden_size=8, epochs=2)
        >>> len(classifier.report.metrics["history"]), len(classifier.report.predictions)
        (2, 6)
    """
    device = join(device)
    with nullcontext() if checkpoint is None else claimed(Path(checkpoint)):
        run = Run(
            model,
            settings,
            Sources(train, dev, test, vectors, tokenizer),
            device,
            backend,
            progress,
            checkpoint,
        )
        classifier = run.fit()
    return run.reported(classifier)


class Sources(NamedTuple):
    """What a run reads."""

    train: Source
    dev: Source | None = None
    test: Source | None = None
    vectors: PathLike | None = None
    tokenizer: Tokenizer | None = None


class Run:
    """One model's data and starting weights. Fitted again, it reuses the stages that it can.

    `fit` does all that decides the weights and `score` only reports on them, so that a caller can
    save the model in between.
    """

    def __init__(
        self,
        model: str | Architecture,
        changes: dict[str, Any],
        sources: Sources,
        device: str | torch.device,
        backend: str | None = None,
        progress: bool = False,
        checkpoint: PathLike | None = None,
    ) -> None:
        architecture, changes = varied(model, changes)
        self.architecture = architecture
        self.device, self.backend = check_device(device, backend), backend
        self.progress = Progress(progress := progress and place().rank == 0)
        earlier = {} if checkpoint is None else from_first(lambda: begun(Path(checkpoint)))
        changes = as_begun(architecture, changes, earlier)
        settings = architecture.settings(changes)
        check_pss(architecture, settings.pss)
        schema, self.parts = self._read(settings, sources)
        for role, part in self.parts.items():
            counts = "{aspects} aspects in {sentences} sentences".format(**part.summary())
            if free := part.summary().get("opinion_free"):
                counts += f", of which {free} have no opinion"
            dropped = f"; dropped {listed(part.dropped)}" if part.dropped else ""
            self.progress.say(f"{role}: {counts}{dropped}")
        own = self.parts["train"].examples
        self._learnt = own if sources.dev is not None else [*own, *self.parts["dev"].examples]
        if problem := verdict.doubt(self._learnt):
            self.progress.warn(problem)
        self._has_vectors = sources.vectors is not None
        if _has_encoder(architecture):
            taught = self.parts.get(MODEL_LABELLED, Selection([], {})).examples
            prepared = _with_encoder(settings, schema, sources.vectors, changes, own + taught)
        else:
            settings = suited(architecture, settings, changes, len(own), self._has_vectors)
            prepared = _with_vectors(settings, schema, sources.vectors, changes, progress)
        self.settings, self.schema, table = prepared
        if sources.vectors is None and settings.freeze_vectors:
            self.progress.warn("word vectors stay random; add --vectors or --no-freeze-vectors")
        self.data = {role: self._encode(role) for role in _ROLES if role in self.parts}
        trainer = Tuner(self.data["dev"], self.settings, self.progress)
        self._pretrained = pretrained_only(self.schema, table, self.settings.seed)
        if checkpoint is not None or place().size > 1:
            check_agreement(identity := self._identity(table) | {"words": "shared"})
            kept: dict[tuple[int, ...], list[int]] = {}
            if earlier and "words" not in earlier:
                identity, table, kept = self._as_unfiltered(unfiltered(schema), sources.vectors)
            if earlier and "blend" not in earlier:
                identity = {k: v for k, v in identity.items() if v or k not in NETWORK_ALONE}
            if checkpoint is not None:
                trainer.checkpoint = Checkpoint(Path(checkpoint), identity, kept)
        fresh = partial(_fresh, architecture, table, self.schema, self.settings, self.device)
        self.stages = Stages(trainer, fresh, self.data["train"])
        self._blended: Fitted | None = None
        self._backends: set[str] = set()  # those that have run

    def fit(self, **pss_settings: Any) -> Classifier:
        """Trains, with these of PSS's settings in place of the run's own."""
        settings = replace(self.settings, **pss_settings)
        with use_backend(self.backend) as ran:
            module, epoch, history = self.stages.run(settings)
            if settings.blend and self.architecture.detects and not self._blended:
                self._blended = from_first(lambda: self._blend(module))
                attach(module, self._blended.blend)
        metrics = {
            "model": self.architecture.name,
            "backend": self._name_backends(ran),
            "device": str(self.device),
            "dev": next(entry["dev"] for entry in reversed(history) if entry["epoch"] == epoch),
            "test": None,
            "best_epoch": epoch,
            "data": {role: part.summary() for role, part in self.parts.items()},
            "epoch_seconds": [entry["seconds"] for entry in history],
            "history": history,
        }
        classifier = Classifier(self.architecture, settings, self.schema, module.eval())
        classifier.report = Report(metrics=metrics, predictions=None, mined=None)
        return classifier

    def score(self, classifier: Classifier) -> Report:
        """Completes the report of a classifier that `fit` returned, and returns the report."""
        module, data, task = classifier.module, self.data, self.architecture.task
        with use_backend(self.backend) as ran:
            scores = {role: evaluate(module, data[role]) for role in data if role != "train"}
            predictions = classify(module, data["test"], task) if "test" in data else None
            if self._blended:  # it may have learnt from dev, so its held-out answers are scored
                scores["dev"] |= self._blended.dev.scores()
            pss, mined = self.stages.describe(classifier._settings, module)
        if not self._blended:
            self._check_learning(scores["dev"])
        scores["baselines"] = self._judge(classifier, scores["dev"])
        assert classifier.report is not None
        metrics = classifier.report.metrics | scores | {"backend": self._name_backends(ran)} | pss
        classifier.report = Report(metrics=metrics, predictions=predictions, mined=mined)
        return classifier.report

    def reported(self, classifier: Classifier) -> Classifier:
        """The classifier, scored if that is possible: no failure here may lose it."""
        try:
            if advice := self.advice(self.score(classifier)):
                self.progress.warn(advice)
        except Exception:
            log.warning("the model is trained, but scoring it failed", exc_info=True)
        return classifier

    def advice(self, report: Report) -> str | None:
        """What to try, if the report shows that the model does not beat the baselines."""
        remedies = ["label more rows", "merge rare or overlapping categories"]
        if self.architecture.task.has_spans:
            remedies[1] = "check that the labels are consistent"
        elif not (self.settings.blend or self.schema.encoder):
            remedies.insert(0, "use m-can-2ro with its default settings")
        if self.schema.encoder:
            remedies.insert(0, "choose an encoder that knows the texts' language")
        elif not self._has_vectors:
            remedies.insert(0, "add --vectors for the texts' language")
        return verdict.advice(report.metrics["baselines"], remedies)

    def _read(self, settings: Settings, sources: Sources) -> tuple[Schema, dict[str, Selection]]:
        return _split(self.architecture, settings, sources)

    def _encode(self, role: str) -> Dataset:
        return self.parts[role].encoded(self.architecture, self.schema)

    def _blend(self, network: nn.Module) -> Fitted:
        seed, dev = self.settings.seed, self.data["dev"]
        assert isinstance(dev, CategoryDataset)
        vectors = self._pretrained if self._has_vectors else self._pretrained[:, :0]
        fitted = fit_blend(network, dev, self._learnt, vectors, seed)
        shares = fitted.blend.detection[-1], fitted.blend.polarity[-1]
        self.progress.say(
            "blend: the network has {:.0%} of the say in detection and {:.0%} in polarity, "
            "and a linear model has the rest".format(*shares)
        )
        return fitted

    def _judge(self, classifier: Classifier, scores: dict[str, Any]) -> dict[str, Any]:
        """Gives the classifier its baseline, and returns how the two compare."""
        try:
            bag = BagOfWords.fit(self._learnt, self.schema, self.architecture.detects)
        except ImportError:  # training itself does not need scikit-learn
            bag = None
        classifier._baseline, every = bag, self._blended.every if self._blended else None
        if self.architecture.tags:  # the baselines find no terms, so accuracy is compared
            scores = {"accuracy": scores["accuracy"]}
        train = self.parts["train"].examples
        return verdict.judge(scores, train, self.data["dev"], every, bag is not None)

    def _check_learning(self, dev: dict[str, Any]) -> None:
        if on_plateau(dev):
            self.progress.warn(
                "the model gives every dev aspect the same label; train it for longer"
            )
        if "detection" in constant_heads(dev):
            self.progress.warn(
                "the model detects the same categories, or none, in every dev sentence; "
                "train it for longer"
            )
        elif (recall := dev.get("detection", {}).get("recall", 1)) < 0.5:
            aspects = "terms" if self.architecture.tags else "categories"
            self.progress.warn(
                f"the model detects only {recall:.0%} of dev's {aspects}, so it will "
                "miss many in plain text; raise --patience, or give it more data"
            )

    def _name_backends(self, ran: Iterable[str]) -> str:
        self._backends.update(ran)
        return "+".join(sorted(self._backends)) or "torch"  # gcae calls no kernel

    def _as_unfiltered(
        self, schema: Schema, vectors: PathLike | None
    ) -> tuple[dict[str, Any], Tensor, dict[tuple[int, ...], list[int]]]:
        """For a run that began with this `schema`: its identity, today's table, and `kept`."""
        then, today = copy(self), self.schema
        table = torch.empty(schema.seen, 0)
        if not today.encoder:
            _, schema, table = _with_vectors(self.settings, schema, vectors, {})
        then.schema = replace(schema, encoder=today.encoder)
        then.data = {role: then._encode(role) for role in ("train", "dev")}
        rows = [UNKNOWN, MASK, *schema.word_ids(today.words[MASK + 1 :])]
        seen = rows[: today.seen]
        self._pretrained = pretrained_only(schema, table, self.settings.seed)[seen]
        kept = {tuple(table.shape): rows, (schema.seen, table.shape[1]): seen}
        return then._identity(table), table[rows], kept

    def _identity(self, table: Tensor) -> dict[str, Any]:
        """All that decides the weights."""
        parts = [self.data["train"], self.data["dev"]]
        parts += [part.sentences for part in parts if isinstance(part, TaggedTerms)]
        fields = [field for part in parts for field in vars(part).values()]
        encoder = self.schema.encoder
        return {
            "model": self.architecture.name,
            **self.architecture.values(self.settings),
            "data checksum": _checksum(each for each in fields if isinstance(each, np.ndarray)),
            "vectors checksum": _checksum([table.numpy()]),
            **({"encoder checksum": f"{encoder.checksum:08x}"} if encoder else {}),
        }


def _checksum(arrays: Iterable[np.ndarray]) -> str:
    return f"{reduce(lambda crc, array: zlib.crc32(array.tobytes(), crc), arrays, 0):08x}"


def _split(
    architecture: Architecture, settings: Settings, sources: Sources
) -> tuple[Schema, dict[str, Selection]]:
    train, dev, test, _, tokenizer = sources
    whole = load(train, "train", architecture, settings, tokenizer=tokenizer)
    kept, held = whole.examples, list[Example]()
    bare, held_bare = whole.bare, list[Sentence]()
    if dev is None:
        kept, held = hold_out(kept, settings.dev_fraction, settings.seed)
        bare, held_bare = hold_out_bare(bare, kept, held, settings.seed)
    schema = collect_schema(kept, held, architecture.task, tokenizer, bare)
    parts = {"train": replace(whole, examples=kept, bare=bare)}
    parts["dev"] = Selection(held, {}, bare=held_bare)
    for role, source in (("dev", dev), ("test", test)):
        if source is not None:
            parts[role] = load(source, role, architecture, settings, schema)
    return schema, parts


def _has_encoder(architecture: Architecture) -> bool:
    return isinstance(architecture, Variant) and "encoder" in architecture.defaults


def _with_encoder(
    settings: Settings,
    schema: Schema,
    vectors: PathLike | None,
    given: dict[str, Any],
    examples: list[Example],
) -> tuple[Settings, Schema, Tensor]:
    """As `_with_vectors`, with a table that has no columns."""
    if vectors is not None:
        raise InputError("an encoder takes the place of word vectors; leave out one of the two")
    encoder = Pretrained.open(str(settings.encoder))
    sentences = len({example.sentence.text for example in examples})
    settings = gently(settings, given, encoder.width, sentences)
    return settings, replace(schema, encoder=encoder), torch.empty(len(schema.words), 0)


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
    device: Any = "cpu",
) -> nn.Module:
    """The same starting weights every time, so that PSS differs from its baseline by PSS alone."""
    with seeded(settings.seed):
        return architecture.build(table.clone(), schema, settings).to(device)
