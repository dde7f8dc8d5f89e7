"""The parity calls again, under NVIDIA's compute-sanitizer.

`python -m benchmarks.device.stages.sanitizer BACKEND OP` is the program that it watches.
"""

import itertools
import os
import shutil
import subprocess
import sys
from functools import partial

import torch

from absa_kernels.ops.adam.functional import objection
from benchmarks.device import ROOT
from benchmarks.device.results import Result, failed, skipped
from benchmarks.device.stages import parity
from benchmarks.device.worker import Rows

_TOOLS = "memcheck", "racecheck", "synccheck"
_PREFIX = "========="  # of the sanitizer's own lines
_UNUSABLE = "Device not supported", "Failed to initialize"  # as in some sandboxes


def rows(device: str) -> Rows:
    kernels = {(call.backend, call.op.name) for call in parity.calls("cuda")}
    kernels.add(("triton", "adam"))  # which has no gradient, and so no samples
    return {
        f"{tool}, {backend}: {op}": partial(_watch, tool, backend, op, device)
        for tool in _TOOLS
        for backend, op in sorted(kernels)
        if backend in ("cuda", "triton")
    }


def _watch(tool: str, backend: str, op: str, device: str) -> Result:
    if device != "cuda":
        return skipped("it needs a GPU")
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    program = shutil.which("compute-sanitizer") or shutil.which(f"{toolkit}/bin/compute-sanitizer")
    if program is None:
        return skipped("compute-sanitizer is not installed")

    # PyTorch's cache puts many tensors in one allocation, where an overrun would go unseen.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [program, "--tool", tool, "--error-exitcode", "1"]
    if tool == "memcheck":  # libraries make calls that they expect to fail, and we check our own
        command += ["--report-api-errors", "no"]
    command += [sys.executable, "-m", __name__, backend, op]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    print(output := run.stdout + run.stderr)

    lines = [line for line in output.splitlines() if line.strip("= ")]
    if unusable := [line for line in lines if any(text in line for text in _UNUSABLE)]:
        return skipped(unusable[0].strip("= "))
    if run.returncode == 0:
        return {"outcome": "ok"}
    findings = [line.strip("= ") for line in lines if line.startswith(_PREFIX)]
    return failed(" / ".join([*findings[1:4], *run.stderr.splitlines()[-1:]]))  # after its banner


def _main(backend: str, op: str) -> None:
    if op == "adam" and objection(torch.device("cuda"), backend):
        sys.exit("adam_step differs from PyTorch's")
    dtypes = (torch.float32, torch.float16)[: 1 + (backend == "cuda")]  # which has two products
    for dtype, call in itertools.product(dtypes, parity.calls("cuda")):
        if (call.backend, call.op.name) == (backend, op):
            result = parity.compare(call, dtype, "cuda")
            if result["outcome"] == "failed":
                sys.exit(f"{call.name}: {result['reason']}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
