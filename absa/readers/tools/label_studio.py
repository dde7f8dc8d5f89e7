"""Label Studio's JSON, JSON-MIN and CSV.

The last two have a row for each annotation, with a column for each *control* of the labelling
form. A task of the full JSON is first made into such a row.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

from absa.errors import InputError
from absa.readers import columns, lists
from absa.readers.lists import Fields
from absa.readers.records import quoted
from absa.readers.source import Record, Source
from absa.readers.tools import tags
from absa.readers.tools.tags import Markup, Tag
from absa.readers.values import label_of

Cells = dict[str, Any]

_RESULTS = "annotation_results"  # our own column, in a row that was a task
_POLARITY = re.compile(r"[\W_]*(sentiment|polarity)[\W_\d]*", re.IGNORECASE)
_CONTROL = re.compile(  # a name that says what is chosen, and not of what
    r"(?<![a-z])(aspect|categor|topic|theme|label|choice|class|tag|taxonomy|opinion)"
    r"(s|y|ies|es|ification)?(?![a-z])|^\s*(sentiment|polarity)",
    re.IGNORECASE,
)
_POLAR = re.compile(rf"(.+[#:_/|-] ?)?((very|somewhat) )?{tags.POLARITY.pattern}")
_JSON = re.compile(r'\s*(\[\{|\[|\{)"')
_MARKUP = r"(?:</?\w{1,12}(?: [^<>]{0,200})?/?>|&nbsp;|[\s*`]){1,20}"  # HTML or Markdown
_WRAPPING = re.compile(rf"^{_MARKUP}|{_MARKUP}$")
_ANNOTATION = re.compile(r'["”;](labels|choices|taxonomy)(["”]|&quot;): ?\[')
_GIVEN = ("aspect", "term", "span", "start", "end", "ordinal")  # what a task may ask about
_EXPORT = "since Label Studio's JSON-MIN and CSV leave that out; export JSON"


def is_task(record: object) -> bool:
    if not (isinstance(record, dict) and isinstance(record.get("data"), dict)):
        return False
    keys = "annotations", "completions", "predictions"
    is_new = record.keys() <= {"id", "data"} and isinstance(record["data"].get("text"), str)
    return is_new or any(isinstance(record.get(key), list) for key in keys)


def is_export(record: object) -> bool:
    return is_task(record) or (isinstance(record, dict) and is_row(tuple(record)))


@lru_cache(64)
def is_row(names: tuple[str, ...]) -> bool:
    return {"annotationid", "annotator"} <= {*map(columns.plain, names)}


def _cell(row: Cells, name: str) -> Any:
    """However a spreadsheet's user has respelled its name."""
    return next((cell for key, cell in row.items() if columns.plain(key) == name), None)


def one_for_each_task(records: Iterable[Record], source: Source) -> Iterator[Record]:
    """A row with the ground truth, or else with the annotation that was changed last."""

    def rank(record: Record) -> tuple[bool, str]:
        return record.value.get("ground_truth") is True, str(_cell(record.value, "updatedat") or "")

    def task(record: Record) -> object:
        return (is_export(record.value) and _cell(record.value, "id")) or object()

    for _, run in groupby(chain.from_iterable(map(_rows, records)), task):
        first, *others = run
        if others:
            source.note("further annotations of a task, left out", len(others), first.line)
        yield max(*others[::-1], first, key=rank) if others else first


def opinions(row: Cells, source: Source) -> list[Fields]:
    source.row = source.row._replace(unannotated=_cell(row, "annotationid") in ("", None))
    markup, plain, given = Markup(), {}, {}
    for result in row.get(_RESULTS) or ():
        if result.get("type") == "relation":
            kinds = tags.read(result.get("labels") or ())
            markup.relations.append((result["from_id"], result["to_id"], kinds))
        elif "value" in result:
            _add(markup, result["from_name"], value := result["value"], source)
            markup.ids[result.get("id")] = value.get("start"), value.get("end")
    for name, cell in row.items():
        role = min(columns.recognised([name], source.chosen), default=None)
        if role in ("text", "id") or name == _RESULTS or cell in ("", None, []):
            continue
        value = _value(name, cell)
        items = value if isinstance(value, list) else [value]
        if all(isinstance(item, dict) for item in items):
            for item in items:
                _add(markup, name, item, source)
        else:
            plain[name] = role, items
    # A task's own data is no annotation. It can only name the aspect that is to be labelled.
    is_flat, doubtful = _RESULTS not in row and not source.row.unannotated, {}
    for name, (role, items) in plain.items():
        if role in _GIVEN and not markup.spans:
            given[role] = row[name]
        elif is_flat and _may_be_imported(name, items, source):
            doubtful[name] = items
        elif is_flat or (role == "category" and _is_bare(markup)):
            _add_choices(markup, name, items, source)
    for name, items in doubtful.items() if "category" not in source.chosen else ():
        if not _is_bare(markup):
            raise InputError(
                f"nothing says whether {quoted(name)} was annotated or imported with the text, "
                f'{_EXPORT}, or give --category-column {quoted(name)} if annotated, and "" if not'
            )
        _add_choices(markup, name, items, source)
    return [given | own for own in markup.opinions(source)]


def _value(name: str, cell: Any) -> Any:
    """What a cell holds, without any markup that an editor has put around it."""
    if not isinstance(cell, str):
        return cell
    if _JSON.match(cell := _WRAPPING.sub("", cell)):
        return lists.parsed(cell, quoted(name))
    if _ANNOTATION.search(cell):
        raise InputError(f"{quoted(name)} has other text around its annotation: {quoted(cell)}")
    return cell


def _is_bare(markup: Markup) -> bool:
    """Whether it has a polarity, and no aspect for it."""
    return bool(markup.whole) and not (markup.spans or any(tag.category for tag in markup.whole))


def _may_be_imported(name: str, items: list[Any], source: Source) -> bool:
    """A single choice of a category looks just like a column of the task's own data."""
    if len(items) > 1 or name in source.chosen.values():
        return False
    found = _of_whole(name, items, source)
    return bool(found) and not any(tag.label for tag in found)


def _rows(record: Record) -> Iterator[Record]:
    """A task's annotations, apart from those that were cancelled. Any other record as it is."""
    if not is_task(task := record.value):
        yield record
        return
    cells = task["data"] | {"id": task.get("id") or record.id, "annotator": None}
    every = task.get("annotations") or task.get("completions") or ()
    done = [each for each in every if isinstance(each, dict) and not each.get("was_cancelled")]
    for each in done or [{}]:
        own = {key: each.get(key) for key in ("ground_truth", "updated_at")}
        own |= {"annotation_id": len(done) or None, _RESULTS: each.get("result")}
        yield record._replace(value=cells | own)


def _add_choices(markup: Markup, control: str, items: list[Any], source: Source) -> None:
    """A span's single choice has lost its offsets, so it is read only if no order could matter."""
    placed = [item for item in items if isinstance(item, dict)]
    choices = [item for item in items if not isinstance(item, dict)]
    found = _of_whole(control, choices, source)
    for value in placed:
        _add(markup, control, value, source)
    taken = {(value.get("start"), value.get("end")) for value in placed}
    spans = [span for span in markup.spans if span not in taken]
    is_general = _CONTROL.search(control) or control in source.chosen.values()
    has_polarities = all(any(tag.label for tag in markup.spans[span]) for span in spans)
    is_overall = has_polarities and all(tag.label for tag in found)
    if not (found and spans) or (len(items) == 1 and (is_overall or not is_general)):
        markup.whole += found
    elif len(choices) == len(spans) and len(set(map(str, choices))) == 1:
        for span in spans:
            markup.spans[span] += _tags(control, choices[:1], source)
    else:
        raise InputError(f"{quoted(control)} does not say which span has which choice, {_EXPORT}")


def _add(markup: Markup, control: str, value: Cells, source: Source) -> None:
    texts = [*value.get("labels", ()), *value.get("choices", ())]
    texts += ["#".join(path) for path in value.get("taxonomy", ())]
    if "start" not in value:
        markup.whole += _of_whole(control, texts, source)
    elif texts or "labels" in value:
        span = value["start"], value["end"]
        markup.spans[span] += _tags(control, texts, source)
        markup.terms |= {span: value["text"]} if value.get("text") else {}


def _tags(control: str, texts: Iterable[object], source: Source) -> list[Tag]:
    """A control for polarities may name them in any words."""
    if control == source.chosen.get("label") or _POLARITY.search(control):
        return [t if t.label else Tag(label=label_of(t.category or "")) for t in tags.read(texts)]
    return tags.read(texts)


def _of_whole(control: str, texts: Iterable[object], source: Source) -> list[Tag]:
    """A control that is named after a category, as "food" is, gives that one's polarity."""
    name = _POLARITY.sub("", control)
    if any(source.chosen.get(role) == "" for role in columns.recognised([control], {})):
        return []
    if control in source.chosen.values() or not name or _CONTROL.search(name):
        return _tags(control, texts, source)
    polar = [text for text in map(str, texts) if _POLAR.fullmatch(text.lower())]
    return [tags.named(tag.category or name, tag.label) for tag in tags.read(polar) if tag.label]
