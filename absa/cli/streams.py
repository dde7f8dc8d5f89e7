"""A command's output, and standard streams that the shell has closed, as `>&-` does."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from absa.errors import InputError
from absa.io.folder import check_apart, writing


def output(
    out: Path | None, overwrite: bool, inputs: Sequence[str]
) -> AbstractContextManager[BinaryIO]:
    """The file `out`, or else standard output."""
    if out:
        return writing(out, overwrite, inputs)
    check_apart("-", inputs)
    return nullcontext(sys.stdout.buffer)


class _Closed(io.RawIOBase):
    """Refuses only when it is used, so that a command which does not need it still runs."""

    def __init__(self, title: str) -> None:
        self.title = title

    def readable(self) -> bool:
        return True

    def readinto(self, data: Any) -> NoReturn:
        raise InputError(f"{self.title} is closed")

    writable, write = readable, readinto


def stand_in_for_closed() -> None:
    """Python leaves None for a closed stream, which every use of it would trip over."""
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Closed("standard input")))
    if sys.stdout is None:
        closed: Any = _Closed("standard output")
        sys.stdout = io.TextIOWrapper(closed, write_through=True)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
