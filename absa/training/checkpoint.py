"""What an unfinished run keeps on disk: a safetensors file for each stage, replaced every epoch.

A resumed run goes through its stages again, and each takes up its own file. Every epoch is seeded
by its number, so there is no random state to keep. Under torchrun only rank 0 touches the disk.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from absa.distributed.torchrun import from_all, from_first
from absa.errors import BAD_JSON, InputError
from absa.io.files import accessing
from absa.io.folder import atomic, check_writable
from absa.io.locks import locked
from absa.settings import GROUPS, Settings
from absa.training.schedule import History

Tensors = dict[str, Tensor]

_FORMAT = 2  # the word tables of format 1 have a row for every training word, by frequency
_SUFFIX, _SCRATCH = ".absa-checkpoint", ".absa-checkpoint-partial"
_DAMAGE = (OSError, SafetensorError, *BAD_JSON)
_LOCK = ".absa-lock"
_REMEDY = "to start again, remove it or use --overwrite without --resume"


def exists(folder: Path) -> bool:
    return any(folder.glob("*" + _SUFFIX))


def begun(folder: Path) -> dict[str, Any]:
    """The identity of the run in `folder`, which is empty if there is none."""
    try:
        return dict(_about(min(folder.glob("*" + _SUFFIX)))["identity"])
    except _DAMAGE:  # there is none, or `Checkpoint` will say what is wrong with it
        return {}


def remove(folder: Path) -> None:
    """The last stage's name sorts last, so its file is there for as long as any is."""
    with accessing(folder, "clear"):
        for path in [*folder.glob(_SCRATCH), *sorted(folder.glob("*" + _SUFFIX))]:
            path.unlink()


def ended_in(folder: Path, weights: Path) -> bool:
    """Whether the run kept in `folder` reached these saved weights, so that they are its own."""
    try:
        ours = load_file(max(folder.glob("*" + _SUFFIX)))
        with safe_open(weights, "pt") as saved:
            return all(value.equal(saved.get_tensor(name)) for name, value in ours.items())
    except (OSError, SafetensorError):
        return False


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps every other run out of `folder`, and clears what a killed one left half-written."""

    def claim() -> None:
        check_writable(folder, (), overwrite=False)
        stack.enter_context(locked(folder / _LOCK, folder))
        for scratch in folder.glob(".saving-*"):
            shutil.rmtree(scratch, ignore_errors=True)

    with ExitStack() as stack:
        from_first(claim)
        yield


def check_agreement(identity: dict[str, Any]) -> None:
    """Refuses a torchrun job whose processes would train different models."""
    for rank, other in enumerate(identities := from_all(identity)):
        if change := _difference(other, identities[0]):
            raise InputError(f"process {rank} must train as process 0 does, but has {change}")


def _difference(found: dict[str, Any], expected: dict[str, Any]) -> str | None:
    """The first thing in which two runs' identities differ, for a message."""
    for name in expected | found:
        if json.dumps(found.get(name)) != json.dumps(expected.get(name)):
            return f"{name} {found.get(name)}, not {expected.get(name)}"
    return None


def _about(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["absa"])


@dataclass(frozen=True)
class Checkpoint:
    """`identity` is whatever decides the run's weights. Another run's files are refused.

    `kept` has, by the shape of a word table in format 1, the rows of today's words.
    """

    folder: Path
    identity: dict[str, Any]
    kept: dict[tuple[int, ...], list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        from_first(self._check)

    def save(self, stage: str, tensors: Tensors, history: History) -> None:
        from_first(lambda: self._write(self._path(stage), tensors, history))

    def restore(self, stage: str, tensors: Tensors) -> History:
        """Copy into `tensors` those that were saved. The history is empty for a new stage."""
        path = self._path(stage)
        saved, history = from_first(lambda: self._read(path, tensors))
        for name, value in saved.items():
            if name not in tensors or tensors[name].shape != value.shape:
                raise InputError(f"{path} holds another network; {_REMEDY}")
            tensors[name].copy_(value)
        return history

    def _path(self, stage: str) -> Path:
        return self.folder / (stage.replace(" ", "-") + _SUFFIX)

    def _write(self, path: Path, tensors: Tensors, history: History) -> None:
        about = json.dumps({"format": _FORMAT, "identity": self.identity, "history": history})
        with atomic(path, self.folder / _SCRATCH) as scratch:
            scratch.write_bytes(
                save({k: v.contiguous() for k, v in tensors.items()}, {"absa": about})
            )

    def _check(self) -> None:
        for path in self.folder.glob("*" + _SUFFIX):
            self._history(path)

    def _read(self, path: Path, like: Tensors) -> tuple[Tensors, History]:
        if not path.exists():
            return {}, []
        history, saved = self._history(path), load_file(path)
        for name in saved.keys() & like.keys() if _about(path)["format"] == 1 else ():
            if (rows := self.kept.get(saved[name].shape)) and len(rows) == len(like[name]):
                saved[name] = saved[name][rows]
        return saved, history

    def _history(self, path: Path) -> History:
        try:
            about = _about(path)
            if known := about["format"] in (1, _FORMAT):
                # A setting that is newer than the file had the value that it has by default.
                newer = {name: getattr(Settings, name) for name in GROUPS if name in self.identity}
                history = about["history"]
                change = _difference(newer | about["identity"], self.identity)
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged or unreadable ({error}); {_REMEDY}") from None
        if not known:
            raise InputError(f"{path} is from another version of absa-kernels; {_REMEDY}")
        if change:
            raise InputError(f"{path} is from a run with {change}; {_REMEDY}")
        return history
