"""Sharing a stream of work among torchrun's processes, with the results in the stream's order.

Only rank 0 reads and writes, so the input can be a pipe, or a file on the first machine alone.
In each round it sends one job to every process, itself included, and gathers the results.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Generic, TypeVar

from torch import distributed

from absa.distributed.torchrun import place
from absa.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")


class Shards(Generic[Job, Result]):
    """Rank 0 calls `map` inside `coordinating`, and the others `serve`. It works alone too."""

    def __init__(self, work: Callable[[Job], Result]) -> None:
        self.work = work
        self.rank, self.size, _ = place()

    def serve(self) -> None:
        while (share := self._scatter(None)) is not None:
            self._gather(share)

    @contextmanager
    def coordinating(self) -> Iterator[None]:
        """Stops the others afterwards, so that bad input is reported once."""
        try:
            yield
        except (InputError, BrokenPipeError):
            # Any other error can come in mid-round, and then torchrun ends the whole job.
            self._scatter([None] * self.size)
            raise
        self._scatter([None] * self.size)

    def map(self, jobs: Iterable[Job]) -> Generator[Result, None, None]:
        jobs = iter(jobs)
        while taken := list(islice(jobs, self.size)):
            shares = [taken[rank : rank + 1] for rank in range(self.size)]
            for outcome in self._gather(self._scatter(shares)):
                if isinstance(outcome, InputError):
                    raise outcome
                yield from outcome

    def _scatter(self, shares: list[Any] | None) -> Any:
        if self.size == 1 and shares:
            return shares[0]
        own = [None]
        distributed.scatter_object_list(own, shares)
        return own[0]

    def _gather(self, share: list[Job]) -> list[Any]:
        try:
            outcome: list[Result] | InputError = [self.work(job) for job in share]
        except InputError as error:
            outcome = error
        outcomes = [outcome] * self.size
        if self.size > 1:
            distributed.gather_object(outcome, outcomes if self.rank == 0 else None)
        return outcomes
