"""Sharing a stream of work among this machine's cores, with the results in the stream's order.

A job is partly Python, which one thread of a process runs at a time, and partly kernels, which
release the GIL. Forked processes run both side by side. Where there can be none, threads at least
run kernels while one of them runs Python.
"""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing.process import BaseProcess
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import torch

from absa.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_FORKS = sys.platform == "linux"  # Windows cannot, and the libraries of macOS do not survive it
_MOST_PROCESSES = 8  # more would wait for the one that reads
_MOST_THREADS = 4  # more would only queue for the GIL
_SWITCH_INTERVAL = 2e-4  # seconds; a thread waits this long for the GIL after every kernel or pipe

_work: Callable[[Any], Any]  # that of a forked process


class _Pool(NamedTuple):
    executor: Executor
    work: Callable[[Any], Any]
    workers: int
    threads: int  # torch's, for each of them


def overlapped(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
    """`map(work, jobs)`, with torch's threads divided among a few workers until this is closed.

    It reads a few jobs ahead. If reading fails, the results of the earlier jobs still come first.
    Jobs and results may be pickled, and whatever `work` changes may be lost.
    """
    threads, jobs = torch.get_num_threads(), iter(jobs)
    # The first job may be the only one, so it has all the threads.
    yield from map(work, jobs if threads == 1 else islice(jobs, 1))
    if threads == 1:
        return
    pending: deque[Future[Result]] = deque()
    with _running(_pool(work, threads)) as pool:
        while True:
            try:
                pending.append(pool.executor.submit(pool.work, next(jobs)))
            except StopIteration:
                break
            except InputError as error:
                pending.append(Future())
                pending[-1].set_exception(error)
                break
            if len(pending) > 2 * pool.workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _pool(work: Callable[[Any], Any], threads: int) -> _Pool:
    """A forked process has one thread, since it would wait for ever for OpenMP's others."""
    if _FORKS and not multiprocessing.current_process().daemon:  # which may have no children
        workers, fork = min(threads, _MOST_PROCESSES), multiprocessing.get_context("fork")
        with suppress(OSError, NotImplementedError):  # a sandbox may have no semaphores
            return _Pool(ProcessPoolExecutor(workers, fork, _adopt, (work,)), _do, workers, 1)
    workers = max(count for count in range(1, _MOST_THREADS + 1) if threads % count == 0)
    return _Pool(ThreadPoolExecutor(workers), work, workers, threads // workers)


@contextmanager
def _running(pool: _Pool) -> Iterator[_Pool]:
    interval, threads = sys.getswitchinterval(), torch.get_num_threads()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    torch.set_num_threads(pool.threads)
    try:
        yield pool
    finally:
        pool.executor.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
        sys.setswitchinterval(interval)


def _adopt(work: Callable[[Any], Any]) -> None:
    """Starts a forked process. It leaves Ctrl-C to its parent, and ends if that is killed."""
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()


def _do(job: Any) -> Any:
    return _work(job)


def _end_with(parent: BaseProcess) -> None:
    parent.join()
    os._exit(1)
