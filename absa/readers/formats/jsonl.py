"""JSON: objects one after another or in an array, or inside one object by key or by column.

Inside one object, records may stand in a list (`{"data": [...]}`), by id (`{"s1": {...}}`), or by
column as pandas' `to_json` writes them. Only that last form is held in memory.
"""

import re
from collections.abc import Generator, Iterator
from functools import lru_cache
from typing import Any

from absa.errors import InputError
from absa.io.json_scanner import JsonScanner, MalformedJson
from absa.readers import columns
from absa.readers.records import Sentence, quoted
from absa.readers.registry import Format, Match
from absa.readers.source import Record, Source
from absa.readers.tables import read_records
from absa.readers.tools import label_studio

_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_MAX_DEPTH = 100


def _test(source: Source) -> Match:
    if _START.match(source.head):
        return Match.CERTAIN
    return Match.TRACE if any(map(_LINE.match, source.first_lines)) else Match.NONE


@Format("jsonl", "JSON", _test, (".json", ".jsonl"), joins="anywhere").register
def read(source: Source) -> Iterator[Sentence]:
    return read_records(_Document(source).records(), source, "JSON")


class _Document:
    def __init__(self, source: Source) -> None:
        self._source, self._json = source, JsonScanner(source.pieces)
        self._roles = lru_cache(64)(lambda *keys: columns.recognised(keys, source.chosen))
        self._count = 0
        self._holder: tuple[str, ...] | None = None  # the keys that lead to the records

    def records(self) -> Iterator[Record]:
        json = self._json
        try:
            if json.peek() == "[":
                for number, _ in enumerate(json.members(), 1):
                    yield self._record(json.line, number, json.value())
            elif json.peek() == "{" and self._is_wrapper():
                yield from self._wrapped()
        except MalformedJson as error:
            raise InputError(f"{self._source.name}, line {json.line}: {error}") from None
        while json.peek():
            line = json.line
            try:
                yield Record(line, line, json.value())
            except MalformedJson as error:
                self._source.bad_row(error, line)
                json.skip_to("\n{")

    def _wrapped(self) -> Iterator[Record]:
        rest = yield from self._unwrap((), 0, search=True)
        if not self._count and (wanted := self._source.options.sheet):
            raise InputError(f"{self._source.name} has no records under the key {wanted!r}")
        for number, (id, value) in enumerate(() if self._count else self._by_column(rest), 1):
            self._source.unit = "record"
            yield Record(number, id, value)

    def _record(self, line: int, id: object, value: Any) -> Record:
        """In a file of one line, a record's position says more than its line."""
        self._count += 1
        if self._count == 2 and self._json.line == 1:
            self._source.unit = "record"
        return Record(self._count if self._source.unit == "record" else line, id, value)

    def _is_wrapper(self) -> bool:
        """Whether the first object is the whole file, and holds records and is not one."""
        try:
            value, is_last = self._json.look()
        except MalformedJson:
            return not self._json.has_ahead("\n{")  # in JSON Lines it is only a bad row
        return value is None or (is_last and not self._is_record(value))

    def _is_record(self, value: dict[str, Any] | None) -> bool:
        texts = (key for key, cell in (value or {}).items() if isinstance(cell, str))
        return "text" in self._roles(*texts) or label_studio.is_task(value)

    def _unwrap(
        self, path: tuple[str, ...], depth: int, *, search: bool
    ) -> Generator[Record, None, Any]:
        """Yields the records inside the next value, and returns what is left of it."""
        json, opening = self._json, self._json.peek()
        if opening not in ("[", "{"):
            return json.value()
        if depth == _MAX_DEPTH:
            raise self._source.error("the JSON is nested too deeply", json.line)
        rest: dict[str | int, Any] = {}
        wanted, holds = self._source.options.sheet, False
        for key in json.members():
            if search and json.peek() == "{" and self._is_record(json.look()[0]):
                line, value = json.line, json.value()
                if not wanted or wanted in path:
                    self._check_holder(path)
                    holds = True
                    yield self._record(line, key if opening == "{" else self._count + 1, value)
                continue
            inner = (*path, key) if isinstance(key, str) else path
            rest[key] = yield from self._unwrap(inner, depth + 1, search=search)
            if isinstance(rest[key], dict | list) and rest[key] and "text" in self._roles(str(key)):
                search = search and bool(self._count)  # beside a column of texts are only columns
        if holds and (skipped := sum(isinstance(value, dict) for value in rest.values())):
            self._source.note("objects without a text, skipped", skipped)
        return rest if opening == "{" else list(rest.values())

    def _check_holder(self, path: tuple[str, ...]) -> None:
        """Refuse a second set of records, such as the test set beside the training set."""
        if self._holder not in (None, path):
            both = " and ".join(quoted("/".join(keys)) for keys in (self._holder or (), path))
            name = self._source.name
            raise InputError(f"{name} has records under {both}; choose a key with --sheet")
        self._holder = path

    def _by_column(self, table: dict[str, Any]) -> Iterator[tuple[object, Any]]:
        """The rows of an object that has a key for each column, as pandas writes by default."""
        nested = {key: value for key, value in table.items() if isinstance(value, dict | list)}
        with self._source.blaming():
            roles = columns.assign(list(nested), self._source.chosen)
        if isinstance(names := nested.get("columns"), list) and "data" in nested:  # orient="split"
            for number, row in enumerate(nested["data"], 1):
                fits = isinstance(row, list) and len(row) == len(names)
                yield number, dict(zip(map(str, names), row, strict=True)) if fits else row
        elif "text" in roles:
            cells = {
                name: dict(enumerate(column, 1)) if isinstance(column, list) else column
                for name, column in nested.items()
            }
            text = list(cells)[roles["text"]]
            for name in (list(cells)[i] for i in roles.values()):
                if isinstance(nested[name], list) and len(cells[name]) != len(cells[text]):
                    both = f"{quoted(name)} and {quoted(text)}"
                    raise InputError(f"{self._source.name}: the columns {both} differ in length")
            ids = {id: None for i in roles.values() for id in cells[list(cells)[i]]}
            numbered = all(str(id).isdecimal() for id in ids)
            for id in sorted(ids, key=lambda id: (len(str(id)), str(id))) if numbered else ids:
                yield id, {name: column.get(id) for name, column in cells.items()}
        else:  # look further in; the message for no text column lists the innermost keys
            inner = max(nested.values(), key=len, default=None)
            inner = inner[0] if inner and isinstance(inner, list) else inner
            yield from self._by_column(inner) if inner and isinstance(inner, dict) else [(1, table)]
