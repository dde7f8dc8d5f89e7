"""Checks that wheels hold what their names promise, since most cannot be run where they are built.

Usage: python csrc/wheels/audit.py WHEEL...
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lief
from abi3info import DATAS, FUNCTIONS

CSRC = Path(__file__).resolve().parents[1]
OLDEST_PYTHON = 3, 10

X86, ARM = ("cpu_baseline", "cpu_avx2", "cpu_avx512"), ("cpu_neon",)
MACHINES = {  # by the end of a wheel's tag: what its headers call the machine, and its kernels
    "x86_64": ("X86_64", X86),
    "amd64": ("AMD64", X86),
    "aarch64": ("AARCH64", ARM),
    "arm64": ("ARM64", ARM),
}
SYSTEM_LIBRARIES = re.compile(  # so no C++ runtime, OpenMP, Python or PyTorch
    r"lib(c|m|dl|pthread)\.so\.\d|ld-linux-[\w-]+\.so\.\d|/usr/lib/libSystem\.B\.dylib"
    r"|KERNEL32\.dll|api-ms-win-crt-[\w-]+\.dll"
)
# Zig's linker cannot hide `new` and `delete` there. They are weak, so the system's replace them.
MACOS_EXPORTS = r"absa_|Zn[aw]m|Zd[al]Pv|dso_handle|mh_dylib_header"


def faults_of_wheel(path: Path) -> Iterator[str]:
    python, abi, platform = path.stem.split("-")[-3:]
    if (python, abi) != ("py3", "none"):
        yield "it is tied to one Python"
    machine, kernels = next(found for end, found in MACHINES.items() if platform.endswith(end))
    suffix = ".dll" if platform.startswith("win") else ".so"
    with zipfile.ZipFile(path) as wheel, tempfile.TemporaryDirectory() as folder:
        if missing := package_files() - set(wheel.namelist()):
            yield f"it lacks {sorted(missing)}"
        wheel.extractall(folder)
        libraries = sorted(Path(folder, "absa_kernels", "lib").iterdir())
        expected = [name + suffix for name in ("calls", *kernels)]
        if [file.name for file in libraries] != sorted(
            [*expected, "cuda.error", "sources.checksum"]
        ):
            yield f"it holds {[file.name for file in libraries]}"
        for file in (file for file in libraries if file.suffix == suffix):
            for fault in faults_of_library(lief.parse(file), file.stem, machine, platform):
                yield f"{file.name} {fault}"
    if platform.startswith("manylinux"):
        command = [sys.executable, "-m", "auditwheel", "show", str(path)]
        report = subprocess.check_output(command, text=True)
        needed = re.search(r'"manylinux_2_(\d+)_', report)
        if not needed or int(needed[1]) > int(platform.split("_")[2]):
            yield f"auditwheel disagrees with its tag: {report}"


def faults_of_library(binary: Any, name: str, machine: str, platform: str) -> Iterator[str]:
    if platform.startswith("win"):
        built_for, needs = binary.header.machine, [entry.name for entry in binary.imports]
    elif platform.startswith("macosx"):
        built_for = binary.header.cpu_type
        needs = [entry.name for entry in binary.libraries if entry.command.name != "ID_DYLIB"]
        oldest = "_".join(map(str, binary.build_version.minos[:2]))
        if not platform.startswith(f"macosx_{oldest}_"):
            yield f"needs macOS {oldest}"
        if not binary.has_code_signature:
            yield "has no signature, without which Apple's processors refuse it"
    else:
        built_for, needs = binary.header.machine_type, binary.libraries
    if built_for.name != machine:
        yield f"is built for {built_for.name}"
    if foreign := [library for library in needs if not SYSTEM_LIBRARIES.fullmatch(library)]:
        yield f"needs {foreign}"
    exported = {function.name.lstrip("_") for function in binary.exported_functions}
    if missing := entry_points(name.partition("_")[0]) - exported:
        yield f"lacks {sorted(missing)}"
    own = MACOS_EXPORTS if platform.startswith("macosx") else "absa_"
    if foreign := sorted(name for name in exported if not re.match(own, name)):
        yield f"exports {foreign}"


def package_files() -> set[str]:
    command = ["git", "ls-files", "absa", "absa_kernels"]
    return set(subprocess.check_output(command, cwd=CSRC.parent, text=True).splitlines())


def entry_points(folder: str) -> set[str]:
    """What the sources in csrc/`folder` export. Those of features.cpp depend on the machine."""
    sources = [path for path in (CSRC / folder).iterdir() if path.name != "features.cpp"]
    text = "".join(path.read_text("utf-8") for path in sources)
    structs = re.findall(r"^ABSA_(?:STRUCT|ENUM)\(\s*(\w+)", text, re.M)
    functions = re.findall(r"^ABSA_EXPORT [^(]*?(absa_\w+)\(", text, re.M)
    return {*functions, *(f"absa_declaration_{name}" for name in structs)}


def faults_of_python_names() -> Iterator[str]:
    """csrc/calls looks these up as it is opened, so no wheel's table of imports shows them."""
    added = {symbol.name: item.added for symbol, item in (FUNCTIONS | DATAS).items()}
    for name in re.findall(r"^  X\((\w+),", (CSRC / "calls" / "python.h").read_text(), re.M):
        if name not in added or (added[name].major, added[name].minor) > OLDEST_PYTHON:
            yield f"{name} is not in the stable ABI of every Python that is promised"


def main(wheels: list[Path]) -> int:
    lief.logging.disable()
    found = {"csrc/calls": list(faults_of_python_names())}
    found |= {wheel.name: list(faults_of_wheel(wheel)) for wheel in wheels}
    for subject, faults in found.items():
        print(f"{subject}: {'; '.join(faults) or 'passed'}")
    return any(found.values())


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
