"""A command's output, and standard streams that are closed, as by `>&-`, or are Windows'."""

import errno
import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO, NoReturn

from rich.console import Console
from rich.table import Column, Table

from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.folder import check_apart, writing

END_OF_INPUT = "Ctrl-Z then Enter" if sys.platform == "win32" else "Ctrl-D"


def output(
    out: Path | None, overwrite: bool, inputs: Sequence[str]
) -> AbstractContextManager[BinaryIO]:
    """The file `out`, or else standard output."""
    if out:
        return writing(out, overwrite, inputs)
    check_apart("-", inputs)
    return nullcontext(sys.stdout.buffer)


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints names on the left and figures on the right, never cut to the terminal's width."""
    columns = [
        Column(visible(name), justify="right" if i else "left") for i, name in enumerate(head)
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style=None)
    for row in rows:
        table.add_row(*map(visible, row))
    console = Console(width=1 << 20, markup=False, emoji=False, highlight=False)
    with console.capture() as text:
        console.print(table)
    print(text.get(), end="")


class _Closed(io.TextIOBase):
    """Refuses only when it is used, so that a command which does not need it still runs."""

    def __init__(self, title: str) -> None:
        self.title = title

    def write(self, text: str = "") -> NoReturn:
        raise InputError(f"{self.title} is closed")

    buffer = property(write)


def prepare() -> None:
    """Makes the standard streams safe to use, whatever the shell has done with them."""
    # Python leaves None for a closed stream.
    sys.stdin = sys.stdin or _Closed("standard input")
    sys.stdout = sys.stdout or _Closed("standard output")
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    # Windows gives a file or a pipe the local code page, which lacks most scripts.
    encoding = "utf-8" if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ else None
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # an ASCII terminal must not end a run
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def is_broken_pipe(error: Exception) -> bool:
    """Windows calls a write to a pipe that has lost its reader an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)
