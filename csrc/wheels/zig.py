"""Zig's clang, from PyPI's `ziglang`. It builds the wheels, and setup.py takes it on Windows.

It carries each platform's C library, and links the C++ runtime statically.
"""

import sys


def compiler(triple: str) -> list[str]:
    return [sys.executable, "-m", "ziglang", "c++", "-target", triple, "-s"]


def flags(triple: str) -> list[str]:
    """Zig turns -O3 into -O2, and keeps a frame pointer, for which x86 has too few registers."""
    return ["-Xclang", "-O3", *["-fomit-frame-pointer"] * triple.startswith("x86")]
