"""Sharing a stream of work among threads, with the results in the stream's order.

A job is partly Python, which one thread runs at a time, and partly kernels, which release the GIL.
With several jobs under way, the cores run kernels while one of them runs Python.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import torch

from absa.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_WORKERS = 4  # more would only queue for the GIL
_SWITCH_INTERVAL = 2e-4  # seconds; a thread waits this long for the GIL after every kernel


def overlapped(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
    """`map(work, jobs)`, with torch's threads divided among a few workers until this is closed.

    It reads a few jobs ahead. If reading fails, the results of the earlier jobs still come first.
    """
    threads, jobs = torch.get_num_threads(), iter(jobs)
    workers = max(count for count in range(1, _MOST_WORKERS + 1) if threads % count == 0)
    # The first job may be the only one, so it has all the threads.
    yield from map(work, jobs if workers == 1 else islice(jobs, 1))
    if workers == 1:
        return
    pending: deque[Future[Result]] = deque()
    with _pool(workers, threads) as pool:
        while True:
            try:
                pending.append(pool.submit(work, next(jobs)))
            except StopIteration:
                break
            except InputError as error:
                pending.append(Future())
                pending[-1].set_exception(error)
                break
            if len(pending) > workers + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def _pool(workers: int, threads: int) -> Iterator[ThreadPoolExecutor]:
    interval, pool = sys.getswitchinterval(), ThreadPoolExecutor(workers)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    torch.set_num_threads(threads // workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
        sys.setswitchinterval(interval)
