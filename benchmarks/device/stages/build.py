"""Builds the libraries inside the checkout, and says what the machine is."""

import os
import subprocess
import sys
from functools import partial

import torch

import absa_kernels
from absa_kernels.backends import checksum, library
from benchmarks import machine
from benchmarks.device import ROOT
from benchmarks.device.results import Result, failed
from benchmarks.device.worker import Rows


def rows(device: str) -> Rows:
    found = {"machine": partial(_describe, device), "libraries": partial(_build, device)}
    return found | ({"CUDA emulator": _build_emulator} if device == "cpu" else {})


def _describe(device: str) -> Result:
    if device == "cuda" and not torch.cuda.is_available():
        return failed("PyTorch sees no such GPU")
    hardware = torch.cuda.get_device_name() if device == "cuda" else machine.processor()
    software = {name: machine.version(name) for name in ("torch", "triton")}
    software["Python"] = sys.version.split()[0]
    versions = ", ".join(f"{name} {version}" for name, version in software.items())
    return {"outcome": "ok", "machine": f"{hardware}; {versions}"}


def _build(device: str) -> Result:
    needed = "cuda" if device == "cuda" and not torch.version.hip else "native"
    built = any(library.FOLDER.glob("cuda.so" if needed == "cuda" else "cpu_*.so"))
    if not built or checksum.is_stale(library.FOLDER):
        environment = dict(os.environ)
        if needed == "cuda":  # building for one GPU takes a sixth of the time
            capability = "{}.{}+PTX".format(*torch.cuda.get_device_capability())
            environment["TORCH_CUDA_ARCH_LIST"] = capability
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
    reason = absa_kernels.info()["backends"][needed]["reason"]
    return failed(f"the {needed!r} back end is unusable: {reason}") if reason else {"outcome": "ok"}


def _build_emulator() -> Result:
    from tests.kernels.cuda.emulation import emulator

    emulator()
    return {"outcome": "ok"}
