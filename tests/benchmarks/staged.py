"""Made-up stages for the workers of `benchmarks.device`. They import no torch, to start quickly."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def fine():
    return {"outcome": "ok", "process": os.getpid()}


def hang():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    print(f"child {child.pid}", flush=True)
    time.sleep(600)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise RuntimeError("an illegal | memory access")


def build(device):
    machine = os.environ.get("STAGED_MACHINE", "Abacus")
    return {"machine": lambda: {"outcome": "ok", "machine": machine}}


def hanging(device):
    return {"before": fine, "hangs": hang, "after": fine}


def dying(device):
    return {"before": fine, "dies": die, "raises": fail, "after": fine}


def sound(device):
    return {"first": fine, "second": fine, "third": fine}


def watching(device):
    """Its second row reads what is on disk while the stage is still running."""
    path = Path(os.environ["STAGED_OUT"], "results.json")
    return {"first": fine, "second": lambda: {"outcome": "ok", "saw": path.read_text()}}


def stuck(device):
    time.sleep(600)


def broken(device):
    raise ImportError("no such library")
