"""Streaming the bytes of a file, of standard input, or of what a .gz or .zip holds."""

import gzip
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from rich.console import Console
from rich.progress import wrap_file

from absa.errors import InputError
from absa.io.files import PathLike, accessing

BLOCK = 1 << 16
MAX_RATIO = 200  # text packs 3 to 10 times, and a workbook up to about 30
_SMALL = 16 << 20  # bytes that may unpack at any ratio

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook; save it as plain .xlsx or CSV",
    b"PAR1\x15": "a Parquet file; save it as CSV or JSONL",
    b"%PDF-": "a PDF file",
    b"BZh91AY": "packed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "packed with xz; unpack it, or use gzip",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}


def is_keyboard(path: PathLike) -> bool:
    return path == "-" and sys.stdin is not None and sys.stdin.isatty()


def name_of(path: PathLike) -> str:
    return "standard input" if path == "-" else str(path)


class Stream:
    """A file that is read once, with its first bytes at hand. It may be a pipe."""

    def __init__(self, file: IO[bytes], name: str, member: str | None, stack: ExitStack) -> None:
        self._file, self._name, self._member, self._stack = file, name, member, stack
        # Take what a pipe has, without waiting for a full block.
        self._read = file.read if file.seekable() else getattr(file, "read1", file.read)
        self._unread = head = file.read(BLOCK) if file.seekable() else file.readline(BLOCK)
        self._consumed = 0
        self._gzipped = head.startswith(b"\x1f\x8b")
        self.archive = self._open_zip() if head.startswith((b"PK\3\4", b"PK\5\6")) else None
        if member and not self.archive:
            raise InputError(f"cannot read {name}: it lies under a file that is not a zip archive")
        for mark, what in _UNREADABLE.items():
            if head.startswith(mark):
                raise InputError(f"{name} is {what}")

    def read(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        data = data or self._read(size)
        self._consumed += len(data)
        return data

    def blocks(self, member: str | None = None) -> Iterator[bytes]:
        """The unpacked content; of an archive, that of one file in it."""
        file: Any = self
        if self.archive:
            file = self._open_member(self.archive, member or self._member)
        elif self._gzipped:
            file = gzip.GzipFile(fileobj=file, mode="rb")
        size = 0
        for block in iter(partial(file.read, BLOCK), b""):
            size += len(block)
            if self._gzipped:
                self._check_ratio(size, self._consumed)
            yield block

    def _open_zip(self) -> zipfile.ZipFile:
        file = self._file
        if not file.seekable():  # a zip's index is at its end
            file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            file.writelines(iter(partial(self.read, BLOCK), b""))
        try:
            archive = self._stack.enter_context(zipfile.ZipFile(file))
        except (NotImplementedError, ValueError):
            raise zipfile.BadZipFile from None
        # zipfile never unpacks more than the index declares.
        self._check_ratio(sum(entry.file_size for entry in archive.infolist()), file.seek(0, 2))
        return archive

    def _open_member(self, archive: zipfile.ZipFile, member: str | None) -> IO[bytes]:
        if member is None and {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise InputError(
                f"{self._name} is an office file but not .xlsx; save it as that or CSV"
            )
        names = [name for name in archive.namelist() if _is_content(name)]
        if member is None and len(names) == 1:
            member = names[0]
        if member not in archive.namelist():
            held = ", ".join(map(repr, names[:8])) or "nothing"
            problem = f"has no {member!r}" if member else "should hold one file"
            raise InputError(
                f"{self._name}: the archive {problem}, and holds {held}; "
                "choose a file in it as ARCHIVE.zip/FILE"
            )
        entry = archive.getinfo(member)
        if entry.flag_bits & 0x61 or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise InputError(f"{self._name} is encrypted or unusually packed; unpack it first")
        return self._stack.enter_context(archive.open(entry))

    def _check_ratio(self, unpacked: int, packed: int) -> None:
        if unpacked > max(_SMALL, MAX_RATIO * packed):
            raise InputError(
                f"{self._name} unpacks to over the limit of {MAX_RATIO} times its size"
            )


@contextmanager
def opened(path: PathLike, *, bar: str | None = None) -> Iterator[Stream]:
    """`path` may be "-" or ARCHIVE.zip/FILE. A `bar` with that title shows on a terminal."""
    name, member = name_of(path), None
    with accessing(name), ExitStack() as stack:
        if path == "-":
            if sys.stdin is None:
                raise InputError("standard input is closed")
            file = sys.stdin.buffer
        else:
            outer = next((parent for parent in Path(path).parents if parent.is_file()), None)
            member = Path(path).relative_to(outer).as_posix() if outer else None
            file = stack.enter_context(open(outer or path, "rb"))
            console = Console(stderr=True) if bar else None
            if bar and console and console.is_terminal and file.seekable():
                size = Path(outer or path).stat().st_size
                shown = wrap_file(file, size, description=bar, console=console, transient=True)
                file = stack.enter_context(shown)
        try:
            yield Stream(cast(IO[bytes], file), name, member, stack)
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
            raise InputError(f"{name} is a truncated or damaged archive") from None


def _is_content(name: str) -> bool:
    """Not a folder, a system's hidden file or a note."""
    path = PurePosixPath(name.lower())
    hidden = path.name.startswith(".") or "__macosx" in path.parts
    return not (name.endswith("/") or hidden or path.stem in ("readme", "license", "licence"))
