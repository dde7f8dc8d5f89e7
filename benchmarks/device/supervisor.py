"""Hands a stage's rows to workers, so that a row which hangs or crashes costs no other row."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait

from benchmarks.device.results import NOT_RUN, Result, is_good
from benchmarks.device.worker import Job, Worker

START = "starting up"  # the row that takes the blame if no worker gets as far as a real one


def supervise(
    job: Job, processes: int, seconds: float, wanted: Callable[[str], bool] = bool
) -> Iterator[dict[str, Result]]:
    """Does the `wanted` rows, and yields their results by name as they come.

    The first dictionary marks every row, wanted or not, as "not run". Those that are not finished
    within `seconds` stay so.
    """
    deadline = time.monotonic() + seconds
    waiting: deque[str] | None = None  # None until a worker has named the rows
    workers = [Worker(job) for _ in range(processes)]
    try:
        while workers and (worker := _next_to_answer(workers, deadline)):
            answer, row = worker.answer(), worker.row
            if isinstance(answer, list):
                if waiting is None:
                    waiting = deque(filter(wanted, answer))
                    yield dict.fromkeys(answer, NOT_RUN)
            elif row is not None or len(workers) == 1:
                yield {row or START: answer}

            # A failure may have left the CUDA context unusable, so a new process takes over.
            healthy = isinstance(answer, list) or is_good(answer)
            if healthy and waiting:
                worker.give(waiting.popleft())
                continue
            worker.stop()
            workers.remove(worker)
            if waiting and row is not None:
                workers.append(Worker(job))
            elif waiting == deque() and all(other.row is None for other in workers):
                return  # the others are still starting, and there is nothing left for them
        if workers and waiting is None:
            yield {START: NOT_RUN}
    finally:
        for worker in workers:
            worker.stop()


def _next_to_answer(workers: list[Worker], deadline: float) -> Worker | None:
    """Waits for a worker that has answered, died or run out of time. None after `deadline`."""
    first = min(workers, key=lambda worker: worker.deadline)
    while (now := time.monotonic()) < deadline:
        if now >= first.deadline:
            return first
        ready = wait([worker.connection for worker in workers], min(first.deadline, deadline) - now)
        for worker in workers:
            if worker.connection in ready:
                return worker
    return None
