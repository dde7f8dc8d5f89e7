"""Builds the wheel of every platform into dist/, on one Linux machine. `make wheels` runs it.

They leave out the CUDA library, since nvcc would tie them to this machine's glibc and libstdc++.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import zig

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


class Platform(NamedTuple):
    name: str  # as `sysconfig.get_platform` would give it, which is the wheel's tag
    triple: str  # Zig's


PLATFORMS = {  # PyTorch's own wheels need glibc 2.28 too, and a later macOS
    "linux": Platform("manylinux_2_28-x86_64", "x86_64-linux-gnu.2.28"),
    "linux-arm": Platform("manylinux_2_28-aarch64", "aarch64-linux-gnu.2.28"),
    "macos": Platform("macosx-11.0-arm64", "aarch64-macos.11.0"),
    "windows": Platform("win-amd64", "x86_64-windows-gnu"),
}


def build(platform: Platform) -> None:
    """The objects stay in build/, so a second run compiles only what has changed."""
    for staged in ROOT.glob("build/lib.*"):  # setuptools would ship files that are since deleted
        shutil.rmtree(staged)
    exports = f"-Wl,--version-script={HERE / 'exports.map'}"
    environment = os.environ | {
        "_PYTHON_HOST_PLATFORM": platform.name,
        "CXX": shlex.join(zig.compiler(platform.triple)),
        "CXXFLAGS": shlex.join(zig.flags(platform.triple)),
        "LDFLAGS": shlex.quote(exports) if "linux" in platform.triple else "",
        "ABSA_KERNELS_NATIVE": "1",
        "ABSA_KERNELS_CUDA": "0",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # for ninja
    }
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--quiet"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PLATFORMS, default=list(PLATFORMS))
    for chosen in parser.parse_args().only:
        build(PLATFORMS[chosen])
