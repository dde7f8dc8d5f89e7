"""What a run shows on standard error while it works."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

_PAUSE = 15  # seconds between lines of progress


class Progress:
    """Lines of progress, and a bar where there is a terminal to draw it on."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def warn(self, problem: str) -> None:
        self.say(f"warning: {problem}")

    def bar(self, items: Iterable[T], total: int, title: str) -> Iterator[T]:
        if self.console.is_terminal and self.shown:
            items = track(items, title, total, console=self.console, transient=True)
        return iter(items)

    def steps(self, items: Sequence[T], title: str) -> Iterator[T]:
        """A bar, or without a terminal a line now and then."""
        start = last = time.monotonic()
        for done, item in enumerate(self.bar(items, len(items), title)):
            if not self.console.is_terminal and time.monotonic() - last > _PAUSE:
                self.say(f"{title}: {done / len(items):.0%}")
                last = time.monotonic()
            yield item
        if last != start:
            self.say(f"{title}: 100%")
