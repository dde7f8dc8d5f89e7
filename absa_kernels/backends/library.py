"""Loads the libraries that setup.py builds from csrc/."""

import ctypes
import sys
from pathlib import Path

from absa_kernels.backends import checksum
from absa_kernels.backends.status import Broken, Status

FOLDER = Path(__file__).parent.parent / "lib"
SUFFIX = ".dll" if sys.platform == "win32" else ".so"


def load(name: str, kind: type[ctypes.CDLL] = ctypes.CDLL) -> tuple[ctypes.CDLL | None, Status]:
    """The library, or the reason why there is none. The calls of a `CDLL` release the GIL."""
    path = FOLDER / f"{name}{SUFFIX}"
    if not path.exists():
        failure = path.with_suffix(".error")
        reason = "it was not built: reinstall absa-kernels with pip"
        return None, Status(
            False, False, failure.read_text("utf-8") if failure.exists() else reason
        )
    if checksum.is_stale(FOLDER):
        return None, Broken(True, False, "csrc/ has changed: run `pip install -e .` again")
    try:
        return kind(str(path)), Status(True, True)
    except OSError as error:
        return None, Broken(True, False, f"{path.name} does not load: {error}")
