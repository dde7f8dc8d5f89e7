"""A Markdown file with generated tables between `<!-- can -->` and `<!-- /can -->`."""

from pathlib import Path

from absa.errors import InputError
from absa.io.files import accessing
from absa.io.folder import atomic


class Page:
    def __init__(self, path: Path, paper: str) -> None:
        self.path, self.marks = path.resolve(), (f"<!-- {paper} -->", f"<!-- /{paper} -->")
        self._around()  # a mistake shows now, not after hours of runs

    def update(self, tables: str) -> None:
        before, after = self._around()
        with atomic(self.path) as scratch:
            scratch.write_bytes(before + f"\n\n{tables}\n\n".encode() + after)

    def _around(self) -> tuple[bytes, bytes]:
        with accessing(self.path):
            before, start, rest = self.path.read_bytes().partition(self.marks[0].encode())
        _, end, after = rest.partition(self.marks[1].encode())
        if not end:
            raise InputError("{} must hold {} and then {}".format(self.path, *self.marks))
        return before + start, end + after
