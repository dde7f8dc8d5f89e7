"""Writing that is all or nothing: one file, or a set of them among a folder's other files.

A new set is written to a scratch folder, and renaming that to `.saved` is the one step that
commits them. They then move up one by one. A reader looks in `.saved` first, so wherever a crash
falls it finds either all the old files or all the new ones.
"""

import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from absa.errors import InputError
from absa.io.files import accessing
from absa.io.locks import locked

_COMMITTED = ".saved"
_REMOVED = ".removed"  # the suffix of an empty file that stands for its namesake's removal


def find(folder: Path, name: str) -> Path | None:
    """Where the folder's current file of this name is."""
    if os.path.exists(folder / _COMMITTED / (name + _REMOVED)):
        return None
    return next(filter(os.path.exists, (folder / _COMMITTED / name, folder / name)), None)


def check_writable(folder: Path, names: Collection[str], overwrite: bool) -> None:
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    if not os.path.isdir(existing):
        raise InputError(f"cannot save to {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"cannot save to {folder}: no permission to write in {existing}")
    for name in names:
        if (path := find(folder, name)) and path.is_dir():
            raise InputError(f"cannot save to {folder}: {path} is a folder")
        if path and not overwrite:
            raise InputError(
                f"{folder} already holds {name}; choose another folder, "
                "or replace it with --overwrite (overwrite=True)"
            )


@contextmanager
def replacing(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose files become the `names` of `folder`. Any not written is removed."""
    check_writable(folder, names, overwrite)
    scratch = folder / f".saving-{uuid.uuid4().hex}"
    with accessing(folder, "save to"):
        scratch.mkdir(parents=True)
        try:
            yield scratch
            for name in names:
                if (scratch / name).exists():
                    _flush(scratch / name)
                else:
                    (scratch / (name + _REMOVED)).touch()
            _finish(folder)  # an earlier save, if one was cut short
            check_writable(folder, names, overwrite)
            scratch.rename(folder / _COMMITTED)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _finish(folder)


@contextmanager
def atomic(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A scratch path to write to. It becomes `path` if the block succeeds, and goes otherwise."""
    scratch = scratch or path.with_name(f".saving-{uuid.uuid4().hex}")
    with accessing(path.parent, "save to"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            _flush(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A command's output. It is named `.partial` until it is whole, and stays so after an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    target = Path(os.path.realpath(path))
    partial = Path(f"{target}.partial")
    with locked(target.with_name(f".{target.name}.lock"), path), accessing(path, "write"):
        if os.path.exists(path) and not overwrite:
            raise InputError(f"{path} exists; choose another name, or replace it with --overwrite")
        with open(partial, "wb") as file:
            try:
                yield file
            except BaseException as error:
                if not file.tell():
                    partial.unlink()
                elif isinstance(error, InputError):
                    raise InputError(f"{error}; the output so far is in {partial}") from None
                raise
        _flush(partial)
        partial.replace(target)


def _flush(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def _finish(folder: Path) -> None:
    committed = folder / _COMMITTED
    if not committed.exists():
        return
    for path in sorted(committed.iterdir()):
        if path.suffix == _REMOVED:
            (folder / path.stem).unlink(missing_ok=True)
            path.unlink()
        else:
            path.replace(folder / path.name)
    committed.rmdir()
