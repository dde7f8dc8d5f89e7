"""Why a cell cannot be fused, and which of its lines is the cause."""

import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

Line = tuple[str, int]  # a file and a number

READS_VALUES = "it reads the values of a tensor into Python"


class Unfusable(Exception):
    """Without a `line`, the cause is the innermost line of the cell that is running, if any is."""

    def __init__(self, reason: str, line: Line | None = None) -> None:
        super().__init__(reason)
        self.line = line or _cell_line(traceback.walk_stack(sys._getframe()))

    def text(self, otherwise: Line | None) -> str:
        if not (line := self.line or otherwise):
            return str(self)
        source = linecache.getline(*line).strip()
        return f"{self}, at {line[0]}:{line[1]}" + (f": {source}" if source else "")

    @classmethod
    def because_of(cls, error: Exception) -> "Unfusable":
        line = _cell_line(reversed([*traceback.walk_tb(error.__traceback__)]))
        summary = str(error).partition("\n")[0]
        reason = f"tracing it on a batch of another size raised {type(error).__name__} ({summary})"
        if "size" in summary or "shape" in summary:
            reason += "; pass any tensor that has a row for each sequence as context, batch first"
        return cls(reason, line)


def definition_of(cell: object) -> Line | None:
    code = getattr(getattr(cell, "forward", None), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def name_of(function: Any) -> str:
    """That of a function or a property, as a `TorchFunctionMode` meets it."""
    name = getattr(function, "__name__", "")
    return getattr(function.__self__, "__name__", "") if name == "__get__" else name


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(package: str) -> bool:
    return package in ("torch", "absa_kernels")


def _cell_line(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    for frame, line in frames:
        if not (is_library(package := package_of(frame)) or package in sys.stdlib_module_names):
            return frame.f_code.co_filename, line
    return None
