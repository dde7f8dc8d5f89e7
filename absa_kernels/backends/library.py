"""Loads the libraries that setup.py builds from csrc/, and packs their arguments."""

import ctypes
import struct
from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from absa_kernels.backends import checksum
from absa_kernels.backends.status import Status
from absa_kernels.layout.spans import Spans

FOLDER = Path(__file__).parent.parent / "lib"


def load(name: str) -> tuple[ctypes.CDLL | None, Status]:
    """The library, whose calls release the GIL, or the reason why there is none."""
    path = FOLDER / f"{name}.so"
    if not path.exists():
        failure = path.with_suffix(".error")
        reason = "it was not built: reinstall absa-kernels with pip"
        return None, Status(
            False, False, failure.read_text("utf-8") if failure.exists() else reason
        )
    if checksum.is_stale(FOLDER):
        return None, Status(True, False, "csrc/ has changed: run `pip install -e .` again")
    try:
        return ctypes.CDLL(str(path)), Status(True, True)
    except OSError as error:
        return None, Status(True, False, f"{path.name} does not load: {error}")


def structure(fields: str) -> Callable[..., bytes]:
    """Packs a C struct from its fields' values, several times faster than ctypes builds one.

    `fields` lists `name` for an int64, `*name` for a pointer and `name:double`.
    """
    codes = ["P" if f[0] == "*" else "d" if f.endswith(":double") else "q" for f in fields.split()]
    return struct.Struct("".join(codes)).pack


def addresses(*tensors: Tensor | None) -> list[int]:
    """The caller keeps each tensor alive for as long as its address is in use."""
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


SPANS = "*lengths sentences rows stride longest"  # `Spans` in csrc/spans.h


def extents(spans: Spans) -> tuple[int, int, int, int]:
    """The values of `SPANS` after the first."""
    return spans.sentences, spans.rows, -1 if spans.stride is None else spans.stride, spans.longest
