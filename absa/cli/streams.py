"""Standard streams that the shell has closed, as `absa models >&-` does."""

import io
import os
import sys
from typing import Any, NoReturn

from absa.errors import InputError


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
