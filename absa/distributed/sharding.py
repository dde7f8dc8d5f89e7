"""Sharing a stream of work among torchrun's processes, with the results in the stream's order.

Only rank 0 reads and writes, so the input can be a pipe, or a file on the first machine alone.
In each round it deals one job to every process, itself included, and collects the results.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Generic, TypeVar

from torch import distributed

from absa.distributed.torchrun import place
from absa.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")


class Shards(Generic[Job, Result]):
    """Rank 0 calls `map` while `leading`, and the others `follow`. It works alone too."""

    def __init__(self, work: Callable[[Job], Result]) -> None:
        self.work = work
        self.rank, self.size, _ = place()

    def follow(self) -> None:
        while (hand := self._deal(None)) is not None:
            self._collect(hand)

    @contextmanager
    def leading(self) -> Iterator[None]:
        """Dismisses the others afterwards, so that bad input is reported once."""
        try:
            yield
        except (InputError, BrokenPipeError):  # any other may fall mid-round; torchrun ends the job
            self._deal([None] * self.size)
            raise
        self._deal([None] * self.size)

    def map(self, jobs: Iterable[Job]) -> Iterator[Result]:
        jobs = iter(jobs)
        while dealt := list(islice(jobs, self.size)):
            hands = [dealt[rank : rank + 1] for rank in range(self.size)]
            for outcome in self._collect(self._deal(hands)):
                if isinstance(outcome, InputError):
                    raise outcome
                yield from outcome

    def _deal(self, hands: list[Any] | None) -> Any:
        if self.size == 1 and hands:
            return hands[0]
        own = [None]
        distributed.scatter_object_list(own, hands)
        return own[0]

    def _collect(self, hand: list[Job]) -> list[Any]:
        try:
            outcome: list[Result] | InputError = [self.work(job) for job in hand]
        except InputError as error:
            outcome = error
        outcomes = [outcome] * self.size
        if self.size > 1:
            distributed.gather_object(outcome, outcomes if self.rank == 0 else None)
        return outcomes
