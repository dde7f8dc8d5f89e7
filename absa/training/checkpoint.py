"""What an unfinished run keeps on disk: a safetensors file for each stage, replaced every epoch.

A resumed run goes through its stages again, and each takes up its own file. Every epoch is seeded
by its number, so there is no random state to keep. Under torchrun only rank 0 touches the disk.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from absa.distributed.torchrun import from_first
from absa.errors import InputError
from absa.io.files import accessing
from absa.io.folder import atomic, check_writable
from absa.training.schedule import History

Tensors = dict[str, Tensor]

_FORMAT = 1
_SUFFIX, _SCRATCH = ".absa-checkpoint", ".absa-checkpoint-partial"
_ANEW = "to start again, remove it or use --overwrite without --resume"


def exists(folder: Path) -> bool:
    return any(folder.glob("*" + _SUFFIX))


def remove(folder: Path) -> None:
    with accessing(folder, "clear"):
        for path in [*folder.glob("*" + _SUFFIX), *folder.glob(_SCRATCH)]:
            path.unlink()


def difference(found: dict[str, Any], expected: dict[str, Any]) -> str | None:
    """The first thing in which two runs' identities differ, for a message."""
    for name in expected | found:
        if json.dumps(found.get(name)) != json.dumps(expected.get(name)):
            return f"{name} {found.get(name)}, not {expected.get(name)}"
    return None


@dataclass(frozen=True)
class Checkpoint:
    """`identity` is whatever decides the run's weights. Another run's files are refused."""

    folder: Path
    identity: dict[str, Any]

    def __post_init__(self) -> None:
        from_first(self._check)

    def save(self, stage: str, tensors: Tensors, history: History) -> None:
        from_first(lambda: self._write(self._path(stage), tensors, history))

    def restore(self, stage: str, tensors: Tensors) -> History:
        """Copy into `tensors` those that were saved. The history is empty for a new stage."""
        path = self._path(stage)
        saved, history = from_first(lambda: self._read(path))
        for name, value in saved.items():
            if name not in tensors or tensors[name].shape != value.shape:
                raise InputError(f"{path} holds another network; {_ANEW}")
            tensors[name].copy_(value)
        return history

    def _path(self, stage: str) -> Path:
        return self.folder / (stage.replace(" ", "-") + _SUFFIX)

    def _write(self, path: Path, tensors: Tensors, history: History) -> None:
        about = json.dumps({"format": _FORMAT, "identity": self.identity, "history": history})
        with atomic(path, self.folder / _SCRATCH) as scratch:
            try:
                save_file({k: v.contiguous() for k, v in tensors.items()}, scratch, {"absa": about})
            except SafetensorError as error:  # a full disk, for one
                raise InputError(f"cannot save to {self.folder}: {error}") from None

    def _check(self) -> None:
        check_writable(self.folder, (), overwrite=False)
        for path in self.folder.glob("*" + _SUFFIX):
            self._history(path)

    def _read(self, path: Path) -> tuple[Tensors, History]:
        if not path.exists():
            return {}, []
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, self._history(path)

    def _history(self, path: Path) -> History:
        try:
            with safe_open(path, "pt") as file:
                about = json.loads(file.metadata()["absa"])
            if about["format"] != _FORMAT:
                raise InputError(f"{path} is from another version of absa-kernels; {_ANEW}")
            if change := difference(about["identity"], self.identity):
                raise InputError(f"{path} is from a run with {change}; {_ANEW}")
            return about["history"]
        except (OSError, SafetensorError, LookupError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged or unreadable ({error}); {_ANEW}") from None
