"""Keeping two commands from writing to the same place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from absa.errors import InputError
from absa.io.files import accessing


@contextmanager
def locked(lock: Path, target: Path, *, wait: bool = False) -> Iterator[None]:
    """Holds the file `lock` on behalf of `target`. If it is taken, refuses at once or `wait`s.

    The system frees the lock when its process dies, so a killed command blocks no later one.
    Afterwards the lock file goes, and so do the folders made for it if they are still empty.
    """
    from filelock import FileLock, Timeout

    made = [folder for folder in lock.absolute().parents if not os.path.lexists(folder)]
    with accessing(target, "write"):
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(timeout=-1 if wait else 0)
        except Timeout:
            raise InputError(
                f"another command is writing to {target}; let it finish, or choose another name"
            ) from None
    try:
        with held:
            try:
                yield
            finally:
                with suppress(OSError):  # Windows cannot remove a file that is open
                    lock.unlink()
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
