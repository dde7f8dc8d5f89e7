"""Taking apart a row that holds several aspects, in any of the shapes that people give it.

These rows are the same:

    {"text": "…", "aspects": [{"category": "food", "label": "pos"}, ["staff", "neg"]]}
    {"text": "…", "categories": {"food": "pos", "staff": "neg"}}
    {"text": "…", "categories": ["food", "staff"], "labels": ["pos", "neg"]}

An item may also be `[start, end, label]`, and offsets may stand in an object of their own, as in
`"location": {"begin": 7, "end": 12}`. A table's cell may hold such a list, as JSON or as pandas
writes it, or as `food; staff` beside `pos; neg`.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from absa.errors import InputError
from absa.readers import columns
from absa.readers.columns import NAMING, plain
from absa.readers.records import MAX_ASPECTS, quoted

Fields = dict[str, Any]  # by role
ByRole = Callable[[dict[str, Any]], Fields]  # an object's values, by the roles of its keys

_OFFSETS = re.compile(r"[\[(]? ?(\d{1,9})(?: ?[-,:;] ?| )(\d{1,9}) ?[\])]?")
_LISTED = re.compile(r"""\s*(\[\s*([\]\[({"'\d-]|None|null)|\{\s*["'}])""")
_PLACES = {"location", "position", "offset", "range", "indices", "charspan"}
_SEPARATED = re.compile(r"[\[{;|,]")


def spread(fields: Fields, by_role: ByRole) -> Iterator[Fields]:
    """The fields of each aspect, from lists of objects or from lists side by side."""
    rest = {}
    for role, cell in fields.items():
        value = cell if role == "span" and offsets(cell) else parsed(cell, role)
        if isinstance(value, dict):  # one aspect, or a label for each
            value = [value] if by_role(value).keys() & {*NAMING, "label"} else list(value.items())
        if _are_records(value, role):
            for item in value:
                yield from spread(_record(item, role, by_role), by_role)
        else:
            rest[role] = str(value) if role == "span" and offsets(value) else value
    yield from _side_by_side(rest)


def is_single(fields: Fields) -> bool:
    """Whether no cell can hold several values. It is the usual case, and is told quickly."""
    return not _SEPARATED.search("".join(map(str, fields.values())))


def is_list(value: Any) -> bool:
    listed = _LISTED.match(value) if type(value) is str else isinstance(value, list | dict)
    return bool(listed) and not offsets(value)


def split(value: Any) -> Any:
    """A cell such as "food; staff" as a list."""
    if isinstance(value, str) and not _LISTED.match(value):
        for separator in ";|,":
            if separator in value:
                return [part.strip() for part in value.split(separator) if part.strip()]
    return value


def offsets(value: Any) -> tuple[str, str] | None:
    """The two numbers of a span such as [7, 12] or "7:12"."""
    match = _OFFSETS.fullmatch(str(value).strip()) if isinstance(value, str | list) else None
    return (match[1], match[2]) if match else None


def located(item: dict[str, Any]) -> Fields:
    """Offsets that stand in an object of their own, as in `"location": {"begin": 7, "end": 12}`."""
    for key, value in item.items():
        if isinstance(value, dict):
            inner = {plain(name): number for name, number in value.items() if type(number) is int}
            if "start" in (own := columns.by_role(inner, {})) or "offset" in inner:
                return {"start": own.get("start", inner.get("offset")), "end": own.get("end")}
        elif plain(key) in _PLACES and isinstance(value, list) and (pair := offsets(value)):
            return {"start": pair[0], "end": pair[1]}
        elif plain(key) in ("offset", "beginoffset") and type(value) is int:
            return {"start": value}
    return {}


def parsed(value: Any, what: str, *, always: bool = False) -> Any:
    """A cell that holds a list or an object, as JSON or as pandas writes it, as that."""
    if isinstance(value, str) and (always or _LISTED.match(value)):
        try:
            value = _literal(value)
        except (ValueError, SyntaxError, TypeError, MemoryError):
            raise InputError(f"the {what} is not a well-formed list: {quoted(value)}") from None
    if isinstance(value, list | dict) and len(value) > MAX_ASPECTS:
        raise InputError(f"the list is over the limit of {MAX_ASPECTS:,} aspects")
    return value


def _literal(text: str) -> Any:
    """JSON or Python, with tuples as lists."""
    with suppress(ValueError):
        return json.loads(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return json.loads(json.dumps(ast.literal_eval(text.strip())))


def _side_by_side(fields: Fields) -> Iterator[Fields]:
    labels = split(fields.get("label"))
    if isinstance(labels, list) and len(labels) > 1:  # "food; staff" beside "pos; neg"
        parts = {role: split(value) for role, value in fields.items()}
        fields = parts if any(isinstance(parts.get(role), list) for role in NAMING) else fields
    if not any(isinstance(value, list) for value in fields.values()):
        yield fields
        return
    filled = {role: value for role, value in fields.items() if value not in ("", None, [])}
    lists = {role: value if isinstance(value, list) else [value] for role, value in filled.items()}
    if len({len(values) for values in lists.values()}) > 1:
        counts = ", ".join(f"{len(values)} for {role}" for role, values in lists.items())
        raise InputError(f"the lists differ in length: {counts}")
    for own in zip(*lists.values(), strict=True):
        yield dict(zip(lists, own, strict=True))


def _are_records(value: Any, role: str) -> bool:
    def is_record(item: Any) -> bool:
        return isinstance(item, dict | list | tuple) and not (role == "span" and offsets(item))

    return isinstance(value, list) and bool(value) and all(map(is_record, value))


def _record(item: Any, within: str, by_role: ByRole) -> Fields:
    """One item of the list in the column `within`."""
    match item:
        case dict():
            fields = by_role(item)
            if "text" in fields:  # here the aspect's own words
                fields.setdefault("term", fields.pop("text"))
            if fields.keys() & {*NAMING, "start"}:
                return fields
        case [str(name), label]:
            return {within if within in NAMING else "aspect": name, "label": label}
        case [int(start), int(end), label]:
            return {"start": start, "end": end, "label": label}
    raise InputError(f"{quoted(item)} names no aspect; give its key with --aspect-column")
