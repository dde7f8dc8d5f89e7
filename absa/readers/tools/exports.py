"""Recognising a tool's record by its keys, and the records of doccano and DimABSA."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from absa.errors import InputError
from absa.readers import columns, lists
from absa.readers.lists import Fields
from absa.readers.records import quoted
from absa.readers.source import Source
from absa.readers.tools import label_studio, tags
from absa.readers.values import label_of

Cells = dict[str, Any]
Found = list[Fields] | None  # None for a row that proves to be plain
Read = Callable[[Cells, Source], Found]

_TUPLES = re.compile("(quadruplet|quadruple|quad|triplet|triple)s?|aspectva")
_VALENCE = re.compile(r"\s*(\d(?:\.\d+)?)#\d(?:\.\d+)?\s*")
_NEUTRAL = 4.5, 5.5  # of a valence from 1 to 9
_DOCCANO = ("entities", "cats", "label", "labels")


def reader(names: tuple[str, ...], source: Source) -> Read | None:
    """What finds the opinions in records with these keys, if they may be a tool's."""
    if source.options.category_columns is not None:
        return None
    if label_studio.is_row(names):
        return label_studio.opinions
    if any(map(is_tuples, names)):
        return _dimabsa
    naming = columns.recognised(names, source.chosen) & {*columns.NAMING, "start"}
    if "Comments" in names and "category" not in source.chosen:  # as in all of doccano's exports
        naming -= {"category"}  # it came with the text, and may be the business's
    is_plain = naming or "label" in source.chosen or {*names}.isdisjoint(_DOCCANO)
    return None if is_plain else _doccano


def is_tuples(name: str) -> bool:
    """Whether it is a name that DimABSA gives its lists."""
    return bool(_TUPLES.fullmatch(columns.plain(name)))


def opinions(read: Read, names: Sequence[str], cells: Sequence[Any], source: Source) -> Found:
    try:
        return read(dict(zip(names, cells, strict=False)), source)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"the annotations are malformed ({quoted(str(error))})") from None


def _doccano(row: Cells, source: Source) -> Found:
    """Tags of the whole text, of spans as triples or as entities, and of relations."""
    markup = tags.Markup()
    for key in _DOCCANO:
        items = lists.parsed(row.get(key), key)
        if not isinstance(items, list):
            items = [items] if isinstance(items, str) and tags.pairs(items) else []
        for item in items:
            match item:
                case str():
                    markup.whole += tags.read([item])
                case [int(start), int(end), str(tag)]:
                    markup.spans[start, end] += tags.read([tag])
                case {"start_offset": int(start), "end_offset": int(end), "label": str(tag)}:
                    markup.spans[start, end] += tags.read([tag])
                    markup.ids[item.get("id")] = start, end
                case _:
                    return None
    for each in lists.parsed(row.get("relations"), "relations") or () if markup.ids else ():
        markup.relations.append((each["from_id"], each["to_id"], tags.read([each["type"]])))
    has_polarity = any(tag.label for own in (markup.whole, *markup.spans.values()) for tag in own)
    has_aspect = markup.spans or any(tag.category for tag in markup.whole)
    is_own = (has_polarity and has_aspect) or markup.ids or row.get("label") in ([], "[]")
    return markup.opinions(source) if is_own else None


def _dimabsa(row: Cells, source: Source) -> Found:
    key = next(filter(is_tuples, row))
    items = lists.parsed(row[key], key)
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        return None
    found = [columns.by_role(item, source.chosen) for item in items]
    for item, fields in zip(items, found, strict=True):
        fields.setdefault("term", fields.pop("aspect", None))
        if "label" not in fields and (score := item.get("VA")) is not None:
            source.note("valence scores, taken as polarities")
            fields["label"] = _polarity(str(score))
        if label_of(str(item.get("Opinion", ""))):
            source.note("opinions whose opinion words are left out")
    return found


def _polarity(score: str) -> str:
    if not (match := _VALENCE.fullmatch(score)):
        raise InputError(f"VA must be two scores from 1 to 9, as in 7.25#6.5, not {quoted(score)}")
    valence, (low, high) = float(match[1]), _NEUTRAL
    return "negative" if valence < low else "positive" if valence > high else "neutral"
