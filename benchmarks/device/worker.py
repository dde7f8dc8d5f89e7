"""A process that does a stage's rows, one at a time, and the handle by which it is supervised."""

import contextlib
import faulthandler
import multiprocessing
import os
import pkgutil
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from benchmarks.device.results import Result, failed

Rows = Mapping[str, Callable[[], Result]]  # each row's name, and the function that does it

_SPAWN = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
_GRACE = 5  # seconds for a worker to end


class Job(NamedTuple):
    source: str  # "module:function", a function from the device's name to `Rows`
    device: str
    environment: Mapping[str, str]  # variables to set before the source is imported
    log: Path  # to which everything that a worker prints is appended
    row_seconds: float  # the time limit of each row, and of starting up


class Worker:
    """It first answers with the names of all the rows, and then with each row that it is given."""

    def __init__(self, job: Job) -> None:
        self.connection, theirs = _SPAWN.Pipe()
        self._process = _SPAWN.Process(target=_serve, args=(job, theirs))
        self._process.start()
        theirs.close()
        self._limit = job.row_seconds
        self.row: str | None = None  # None while it starts up
        self.deadline = time.monotonic() + self._limit

    def give(self, row: str) -> None:
        self.row, self.deadline = row, time.monotonic() + self._limit
        with contextlib.suppress(ConnectionError):  # `answer` will find that it has died
            self.connection.send(row)

    def answer(self) -> list[str] | Result:
        """Call this once the connection is ready or the deadline has passed."""
        if not self.connection.poll():
            self._process.terminate()  # which makes it log where it was
            self._process.join(_GRACE)
            return {"outcome": "timed out", "reason": f"it took over {self._limit:g} s"}
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(_GRACE)
            status = self._process.exitcode or 0
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return {"outcome": "crashed", "reason": f"its process ended: {cause}"}

    def stop(self) -> None:
        """Ends the process, and any that it started."""
        assert self._process.pid is not None
        with contextlib.suppress(ProcessLookupError):  # it has no group yet, or none any more
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join(_GRACE)
        self.connection.close()


def _serve(job: Job, supervisor: Connection) -> None:
    os.setsid()
    os.environ.update(job.environment)
    with job.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    threading.Thread(target=_end_with_the_supervisor, daemon=True).start()

    try:
        rows: Rows = pkgutil.resolve_name(job.source)(job.device)
    except Exception as error:
        supervisor.send(_failure(error))
        return
    supervisor.send(list(rows))
    while True:
        name = supervisor.recv()
        print(f"== {job.source}: {name}", flush=True)
        start = time.monotonic()
        try:
            result = rows[name]()
        except Exception as error:
            result = _failure(error)
        print(end="", flush=True)  # the worker may be killed as soon as it has answered
        supervisor.send(result | {"seconds": round(time.monotonic() - start, 2)})


def _end_with_the_supervisor() -> None:
    """A worker that hangs must not keep the GPU busy after the command has been killed."""
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    os.killpg(0, signal.SIGKILL)


def _failure(error: Exception) -> Result:
    traceback.print_exception(error)
    return failed(f"{type(error).__name__}: {error}")
