"""Builds csrc/ with ninja into absa_kernels/lib/.

The libraries link neither PyTorch nor Python, so the build needs neither and one wheel serves every
version of both. A library that cannot be built leaves a `.error` file with the reason in its place,
and the package runs without it.

ABSA_KERNELS_NATIVE=0 skips the CPU libraries, and =1 makes a failure to build them fatal.
ABSA_KERNELS_CUDA does the same for the CUDA library, whose GPUs TORCH_CUDA_ARCH_LIST can choose.
To build for another platform, name it in _PYTHON_HOST_PLATFORM and its compiler in CXX, as
csrc/wheels/build.py does.
"""

import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
PACKAGE = Path("absa_kernels", "lib")

TARGET = sysconfig.get_platform()  # such as linux-x86_64, macosx-11.0-arm64 or win-amd64
LINUX, WINDOWS = "linux" in TARGET, TARGET.startswith("win")
SUFFIX = ".dll" if WINDOWS else ".so"

INSTRUCTION_SETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {"baseline": [], "avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512bw", "-mfma"]},
    "aarch64": {"neon": []},
}
MACHINE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}

OLDEST_GPU = 70  # before Volta there are no acquire loads
USUAL_GPUS = ("75", "80", "86", "90", "100", "120")  # each also runs on later minor versions
GPU_FAMILIES = {  # names that TORCH_CUDA_ARCH_LIST may use
    "Kepler": "3.5+PTX",
    "Kepler+Tesla": "3.7",
    "Maxwell": "5.0 5.2+PTX",
    "Maxwell+Tegra": "5.3",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Volta+Tegra": "7.2",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ampere+Tegra": "8.7",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 12.0+PTX",
    "Blackwell+Tegra": "11.0",
}


@dataclass
class Library:
    name: str
    switch: str  # the environment variable that skips or requires it
    sources: list[Path] = field(default_factory=list)
    compile: list[str] = field(default_factory=list)  # a compiler that takes -MMD, and its flags
    link: list[str] = field(default_factory=list)
    obstacle: str | None = None  # why there is no point in trying


def words(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    return shlex.split(text.replace(os.sep, "/"))  # Windows' backslashes are not escapes


def cpu_libraries() -> list[Library]:
    """The compiled call path, and the kernels.

    Those get a library for each instruction set, so that no inline function is shared between two.
    """
    machine = TARGET.rpartition("-")[2]
    if machine == "universal2":  # python.org's for macOS, which runs as one of the two
        machine = platform.machine()
    machine = MACHINE_ALIASES.get(machine, machine)
    compiler = words("CXX") or ["c++"]
    flags = ["-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-ffp-contract=fast"]
    if WINDOWS and not words("CXX"):  # MSVC has no vector types, and MinGW's gcc misaligns them
        zig, triple = runpy.run_path(str(ROOT / "csrc/wheels/zig.py")), f"{machine}-windows-gnu"
        compiler, flags = zig["compiler"](triple), flags + zig["flags"](triple)
    flags += ["-fno-math-errno", "-Wall", "-Wextra", *words("CXXFLAGS")]
    link = [*compiler, "-shared", *words("LDFLAGS")]
    if LINUX:
        link += ["-Wl,-Bsymbolic", "-Wl,--no-as-needed", "-ldl"]
    sets = INSTRUCTION_SETS.get(machine, {"baseline": []})

    def library(name: str, folder: str, extra: list[str]) -> Library:
        sources = sorted((ROOT / "csrc" / folder).glob("*.cpp"))
        return Library(name, "ABSA_KERNELS_NATIVE", sources, [*compiler, *flags, *extra], link)

    # As Python exits it unwinds its daemon threads, whose destructors must not then touch objects.
    calls = library("calls", "calls", ["-fno-exceptions"])
    return [calls, *[library(f"cpu_{isa}", "cpu", extra) for isa, extra in sets.items()]]


def cuda_library() -> Library:
    """Has its own static runtime, so it needs only a driver, whichever CUDA PyTorch uses."""
    library = Library("cuda", "ABSA_KERNELS_CUDA", sorted((ROOT / "csrc" / "cuda").glob("*.cu")))
    if not LINUX:
        library.obstacle = "it is built only for Linux"
        return library
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    places = [*([f"{home}/bin/nvcc"] if home else []), "nvcc", "/usr/local/cuda/bin/nvcc"]
    nvcc = next(filter(None, map(shutil.which, places)), None)
    if nvcc is None:
        library.obstacle = "nvcc was not found when absa-kernels was installed"
        return library
    try:
        listing = subprocess.check_output([nvcc, "--list-gpu-code"], text=True)
        targets = gpu_flags(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), listing)
    except (OSError, subprocess.CalledProcessError, ValueError) as error:
        library.obstacle = f"{nvcc} failed: {error}"
        return library
    library.compile = [nvcc, "-std=c++17", "-O3", "--threads=0", *targets]
    library.compile += ["-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra"]
    library.link = [nvcc, "-shared", "--cudart=static", "--no-device-link"]
    library.link += ["-Xlinker=-Bsymbolic,--exclude-libs=ALL"]
    return library


def gpu_flags(wanted: str, listing: str) -> list[str]:
    """nvcc's flags for the `wanted` GPUs, less any that are too old or not in its `listing`."""
    known = [number for number in re.findall(r"sm_(\d+)", listing) if int(number) >= OLDEST_GPU]
    if wanted.strip() in ("", "native"):
        usual = [number for number in USUAL_GPUS if number in known]
        targets = [(number, number == usual[-1]) for number in usual]
    else:
        targets = []
        names = [GPU_FAMILIES.get(name, name) for name in wanted.replace(";", " ").split()]
        for name in " ".join(names).split():
            match = re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", name)
            if match is None:
                raise ValueError(f"TORCH_CUDA_ARCH_LIST has an unknown entry, {name!r}")
            if (number := match[1] + match[2]) in known:
                targets.append((number, bool(match[3])))
    if not targets:
        raise ValueError(f"it builds for none of {wanted or ', '.join(USUAL_GPUS)}")
    flags = [f"-gencode=arch=compute_{n},code=sm_{n}" for n, _ in targets]
    flags += [f"-gencode=arch=compute_{n},code=compute_{n}" for n, ptx in targets if ptx]
    return list(dict.fromkeys(flags))


def ninja_file(library: Library) -> str:
    def path(file: Path) -> str:
        return str(file).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")

    def command(words: list[str]) -> str:
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return join(words).replace("$", "$$")

    objects = {source: f"{source.name}.o" for source in library.sources}
    lines = [
        "rule compile",
        f"  command = {command(library.compile)} -MMD -MF $out.d -c $in -o $out",
        "  depfile = $out.d",
        "  deps = gcc",
        "rule link",
        f"  command = {command(library.link)} $in -o $out",
        *[f"build {target}: compile {path(source)}" for source, target in objects.items()],
        f"build {library.name}{SUFFIX}: link {' '.join(objects.values())}",
    ]
    return "\n".join(lines) + "\n"


def build(library: Library, folder: Path) -> str | None:
    """Builds the library in `folder`, or returns the reason why not."""
    if os.environ.get(library.switch) == "0":
        return "this build skipped it: install from source to have it"
    if library.obstacle:
        return library.obstacle
    for program in library.compile[0], "ninja":
        if not shutil.which(program):
            return f"{program} was not found when absa-kernels was installed"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text(ninja_file(library), encoding="utf-8")
    ninja = subprocess.run(["ninja"], cwd=folder, capture_output=True, text=True, errors="replace")
    output = ninja.stdout + ninja.stderr
    print(output, end="")
    if ninja.returncode == 0:
        return None
    causes = [line for line in output.splitlines() if "error" in line.lower() or "fatal" in line]
    return f"{library.compile[0]} failed: {(causes or ['it gave no reason'])[0].strip()[:300]}"


class BuildLibraries(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        destination = (ROOT if in_place else Path(self.build_lib)) / PACKAGE
        shutil.rmtree(destination, ignore_errors=True)  # unlinked, so a running process is unharmed
        destination.mkdir(parents=True)
        checksum = runpy.run_path(str(ROOT / "absa_kernels" / "backends" / "checksum.py"))
        (destination / checksum["FILE"]).write_text(checksum["of_sources"]())
        for library in *cpu_libraries(), cuda_library():
            folder = Path(self.build_temp, library.name)
            failure = build(library, folder)
            if failure is None:
                shutil.copy(folder / f"{library.name}{SUFFIX}", destination)
            elif os.environ.get(library.switch) == "1":
                raise SystemExit(f"{library.name} is required by {library.switch}=1, but {failure}")
            else:
                self.warn(f"installing without {library.name}: {failure}")
                (destination / f"{library.name}.error").write_text(failure, encoding="utf-8")

    def get_output_mapping(self) -> dict[str, str]:
        """Built files by the place they would have in a wheel; editable installs link them."""
        files = [PACKAGE / file.name for file in (ROOT / PACKAGE).glob("*")]
        return {str(Path(self.build_lib, file)): str(file) for file in files}

    def get_outputs(self) -> list[str]:
        return list(self.get_output_mapping())


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("absa_kernels.lib", sources=[])],  # marks the wheel as a binary one
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": WheelForAnyPython},
)
