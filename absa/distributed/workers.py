"""Sharing a stream of work among this machine's cores, with the results in the stream's order.

A job is partly Python, which one thread of a process runs at a time, and partly kernels, which
release the GIL. Forked processes run both side by side. Where there can be none, threads at least
run kernels while one of them runs Python.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, islice
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

from absa.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")
Work = Callable[[Any], Any]

_FORKS = sys.platform == "linux"  # Windows cannot, and the libraries of macOS do not survive it
_MOST_PROCESSES = 8  # more would wait for the one that reads
_MOST_THREADS = 4  # more would only queue for the GIL
_SWITCH_INTERVAL = 2e-4  # seconds; a thread waits this long for the GIL after every kernel or pipe


def overlapped(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
    """`map(work, jobs)`, with torch's threads divided among a few workers until this is closed.

    It reads a few jobs ahead. If reading fails, the results of the earlier jobs still come first.
    Jobs and results may be pickled, a job may run twice, and whatever `work` changes may be lost.
    """
    threads, jobs = torch.get_num_threads(), iter(jobs)
    # The first job may be the only one, so it has all the threads.
    yield from map(work, jobs if threads == 1 else islice(jobs, 1))
    if not (second := list(islice(jobs, 1))):
        return
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL)
        work, workers = _shared(work, threads, stack)
        executor, pending = ThreadPoolExecutor(workers), deque[Future[Result]]()
        stack.callback(executor.shutdown, cancel_futures=True)
        for future in _submitted(executor, work, chain(second, jobs)):
            pending.append(future)
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _submitted(
    executor: ThreadPoolExecutor, work: Any, jobs: Iterator[Any]
) -> Iterator[Future[Any]]:
    try:
        for job in jobs:
            yield executor.submit(work, job)
    except InputError as error:
        refusal = Future[Any]()
        refusal.set_exception(error)
        yield refusal


def _shared(work: Work, threads: int, stack: ExitStack) -> tuple[Work, int]:
    """What each of so many threads is to call. It sets torch's threads to one worker's share."""
    if _FORKS and not multiprocessing.current_process().daemon:  # which may have no children
        torch.set_num_threads(1)  # a forked process would wait for ever for OpenMP's others
        with suppress(OSError):
            return _forked(work, workers := min(threads, _MOST_PROCESSES), stack), workers
    workers = max(count for count in range(1, _MOST_THREADS + 1) if threads % count == 0)
    torch.set_num_threads(threads // workers)
    return work, workers


def _forked(work: Work, count: int, stack: ExitStack) -> Work:
    """Each process has a pipe of its own, which ends if it dies. A `ProcessPoolExecutor` hangs."""
    fork, ends, idle = multiprocessing.get_context("fork"), [], SimpleQueue[Connection]()
    for _ in range(count):
        ours, theirs = fork.Pipe()
        ends.append(ours)
        with theirs:
            (process := fork.Process(target=_serve, args=(work, theirs, ends), daemon=True)).start()
        stack.callback(process.join)
        stack.callback(ours.close)
        idle.put(ours)

    def send(job: Any) -> Any:
        end = idle.get()
        try:
            with suppress(EOFError, OSError):
                end.send(job)
                return end.recv()
            return work(job)  # The process failed or was killed. Any error is raised again here.
        finally:
            idle.put(end)

    return send


def _serve(work: Work, end: Connection, parents: list[Connection]) -> None:
    """Leaves Ctrl-C to its parent, and ends when that closes the pipe or is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for each in parents:
        each.close()
    with suppress(Exception):
        while True:
            end.send(work(end.recv()))
