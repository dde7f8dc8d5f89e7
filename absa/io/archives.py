"""Streaming the bytes of a file, of standard input, or of what an archive holds."""

import os
import stat
import sys
import tempfile
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rich.console import Console
from rich.progress import wrap_file

from absa.errors import InputError
from absa.io.files import PathLike, accessing

BLOCK = 1 << 16
MAX_RATIO = 200  # text packs 3 to 10 times, and a workbook up to about 30
_SMALL = 16 << 20  # bytes that may unpack at any ratio

# `fsspec.open` would go by a file's name, and take a name with `::` or `://` for an address.
_PACKED = {b"PK\3\4": "zip", b"PK\5\6": "zip", b"\x1f\x8b": "gzip", b"\xfd7zXZ": "xz"}
_PACKED |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_UNREADABLE = {
    b"%PDF-": "a PDF file",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}


def name_of(path: PathLike) -> str:
    return "standard input" if path == "-" else str(path)


def file_of(path: PathLike) -> PathLike:
    """The ARCHIVE.zip of ARCHIVE.zip/FILE, or any other path as it is."""
    return next(filter(os.path.isfile, Path(path).parents), path)


def read_blocks(path: PathLike, *, bar: str | None = None) -> Generator[bytes, None, None]:
    """The unpacked bytes of a file, "-" or ARCHIVE.zip/FILE. `bar` titles a progress bar."""
    name, whole = name_of(path), file_of(path)
    member = None if whole is path else Path(path).relative_to(whole).as_posix()
    if path == "-" and sys.stdin is None:
        raise InputError("standard input is closed")
    with accessing(name), ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(whole, "rb"))
        seekable = _is_seekable(file)
        if bar and seekable and (console := Console(stderr=True)).is_terminal:
            size = os.fstat(file.fileno()).st_size
            shown = wrap_file(file, size, description=bar, console=console, transient=True)
            file = stack.enter_context(shown)
        # Take what a pipe has, without waiting for a full block.
        first, read = (file.read, file.read) if seekable else (file.readline, file.read1)
        head = first(BLOCK)
        blocks: Iterator[bytes] = chain([head], iter(partial(read, BLOCK), b""))
        signature = next(filter(head.startswith, _PACKED | _UNREADABLE), None)
        if signature in _UNREADABLE:
            raise InputError(f"{name} is {_UNREADABLE[signature]}")
        if signature:
            file = file if seekable else stack.enter_context(spooled(blocks))
            blocks = _unpacked(file, _PACKED[signature], name, member)
        elif member:
            raise InputError(f"cannot read {name}: it lies under a file that is not a zip archive")
        yield from blocks


@contextmanager
def spooled(blocks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """A temporary file of these blocks, for formats that keep their index at the end."""
    with tempfile.TemporaryFile() as file:
        file.writelines(blocks)
        yield file


def check_ratio(name: str, unpacked: int, packed: int) -> None:
    """No library limits how far an archive may swell."""
    if unpacked > max(_SMALL, MAX_RATIO * packed):
        raise InputError(f"{name} unpacks to over the limit of {MAX_RATIO} times its size")


@contextmanager
def unpacking(problem: str) -> Iterator[None]:
    """Report whatever a library raises on damaged bytes, which may be anything, as `problem`."""
    try:
        yield
    except (InputError, GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        raise InputError(f"{problem} ({' '.join(str(error).split())[:200]})") from None


def _is_seekable(file: IO[bytes]) -> bool:
    """On Windows a pipe claims to be."""
    with suppress(OSError):  # a stream in memory has no descriptor
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return file.seekable()


def _unpacked(file: Any, kind: str, name: str, member: str | None) -> Iterator[bytes]:
    from fsspec.compression import compr

    file.seek(0)
    with unpacking(f"{name} is a truncated or damaged archive"):
        content = _open(file, name, member) if kind == "zip" else compr[kind](file, mode="rb")
        for count, block in enumerate(iter(partial(content.read, BLOCK), b""), 1):
            check_ratio(name, count * BLOCK, file.tell())
            yield block


def _open(file: IO[bytes], name: str, member: str | None) -> IO[bytes]:
    """One file of a zip. An office file is a zip too, and stays whole."""
    archive = zipfile.ZipFile(file)
    if member is None and {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        file.seek(0)
        return file
    names = list(filter(_is_content, archive.namelist()))
    member = names[0] if member is None and len(names) == 1 else member
    if member not in archive.namelist():
        held = ", ".join(map(repr, names[:8])) or "nothing"
        problem = f"has no {member!r}" if member else "should hold one file"
        raise InputError(
            f"{name}: the archive {problem}, and holds {held}; "
            "choose a file in it as ARCHIVE.zip/FILE"
        )
    entry = archive.getinfo(member)
    check_ratio(name, entry.file_size, file.seek(0, os.SEEK_END))
    if entry.flag_bits & 1:
        raise InputError(f"{name} is encrypted; unpack it first")
    return archive.open(member)


def _is_content(name: str) -> bool:
    """Whether an entry is none of a folder, a system's hidden file and a note."""
    path = PurePosixPath(name.lower())
    hidden = path.name.startswith(".") or "__macosx" in path.parts
    return not (name.endswith("/") or hidden or path.stem in ("readme", "license", "licence"))
