"""A file that takes another's place is as private as that one was."""

import ctypes
import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path


def copy_permissions(old: Path, new: Path) -> None:
    """Whoever could read the `old` file, if there is one, can read the `new`, and nobody else."""
    if old.is_file():
        _copy(old, new)


if sys.platform == "win32":
    _advapi = ctypes.WinDLL("advapi32", use_last_error=True)
    _DACL = 4  # the part of a security descriptor that says who has access
    _AUTO_INHERIT_REQ = 0x100  # without it Windows forgets that a list follows its folder's
    _UNSUPPORTED = 1, 50  # the codes of a file system that has no permissions

    def _copy(old: Path, new: Path) -> None:
        """Stores the list as it is, protected or not. SetNamedSecurityInfo adds the folder's."""
        wanted = _descriptor(old)
        if wanted == _descriptor(new):  # as is usual, and a network share may forbid any change
            return
        buffer = ctypes.create_string_buffer(wanted)
        _advapi.SetSecurityDescriptorControl(buffer, _AUTO_INHERIT_REQ, _AUTO_INHERIT_REQ)
        if not _advapi.SetFileSecurityW(str(new), _DACL, buffer):
            raise _refusal(old)

    def _descriptor(path: Path) -> bytes:
        buffer, size = ctypes.create_string_buffer(1 << 16), ctypes.c_uint32()  # NTFS's limit
        if _advapi.GetFileSecurityW(str(path), _DACL, buffer, len(buffer), ctypes.byref(size)):
            return buffer.raw
        if ctypes.get_last_error() in _UNSUPPORTED:
            return b""
        raise _refusal(path)

    def _refusal(path: Path) -> OSError:
        reason = ctypes.FormatError(ctypes.get_last_error()).rstrip(".")
        return OSError(f"the permissions of {path.name} cannot be kept ({reason})")

else:

    def _copy(old: Path, new: Path) -> None:
        was = old.stat()
        for owner in -1, was.st_uid:
            with suppress(OSError):  # only root gives a file away
                os.chown(new, owner, was.st_gid)
        with suppress(OSError):  # some file systems have no permissions
            shutil.copystat(old, new)  # with the access control list
            os.utime(new)
            if new.stat().st_gid != was.st_gid:
                new.chmod(was.st_mode & ~stat.S_IRWXG)
