"""What the machine is, and the most it can do."""

import ctypes
import functools
import importlib.metadata
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import absa_kernels
from absa_kernels.diagnostics.timings.workload import elapsed

DEVICES = [torch.device("cpu"), *[torch.device("cuda")] * torch.cuda.is_available()]


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        hardware = f"{processor()}, {torch.get_num_threads()} threads, {absa_kernels.info()['isa']}"
    return f"{hardware}; torch {torch.__version__}"


def here() -> str:
    """The key under which times on this CPU are kept."""
    return describe(torch.device("cpu"))


@functools.cache
def peak(device: torch.device) -> float:
    """In float32 FLOP/s: of bare multiply-adds on a CPU, and of a large product on a GPU."""
    if device.type == "cuda":
        x = torch.randn(8192, 8192, device=device)
        return 2 * 8192**3 / min(elapsed(lambda: x @ x, device) for _ in range(5))

    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("peak.cpp"), f"{folder}/peak.so"
        flags = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, source, "-o", library], check=True)
        kernel = ctypes.CDLL(library).multiply_add
    kernel.restype = ctypes.c_double

    def burn(_: int) -> float:
        return kernel(ctypes.c_int64(30_000_000), ctypes.c_float(0.5), (ctypes.c_float * 1)())

    threads, best = torch.get_num_threads(), 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = time.perf_counter()
            flops = sum(pool.map(burn, range(threads)))
            best = max(best, flops / (time.perf_counter() - start))
    return best


def peak_bytes(run: Callable[[], object]) -> int:
    """The most CPU tensor memory that `run` holds at once, beyond what was there before."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = most = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        most = max(most, held)
    return most


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    found = re.search(r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)", text)
    if not found:
        return platform.machine()
    family, model, name = found.groups()  # a virtual machine's name may not tell the generation
    zens = {"25": "Zen 4" if "avx512f" in text else "Zen 3", "26": "Zen 5"}
    return f"{name} ({zens.get(family, f'family {family}, model {model}')})"


def version(package: str) -> str:
    return next((found.version for found in importlib.metadata.distributions(name=package)), "none")
