"""A table's row or a JSON object as a sentence."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from absa.errors import InputError
from absa.readers import columns, lists, wide
from absa.readers.lists import Fields
from absa.readers.opinions import CHECKED_ROWS, POLARITIES, looks_annotated, without_opinion_words
from absa.readers.records import Aspect, Sentence, Span, quoted
from absa.readers.source import Origin, Source
from absa.readers.terms import bare_span, first_span, nth_span, occurrences, span_at
from absa.readers.tools import exports, label_studio, tags
from absa.readers.values import category_of, flag_of, is_missing, label_of, number_of, scalar_of

_LOCATING = ("start", "end", "ordinal")
_OPINION_WORDS = {"opinion", "opinionterm", "opinionword", "opinionwords", "opinionphrase"}


class Rows:
    """Makes the sentences of one file's rows."""

    def __init__(self, source: Source) -> None:
        self.source, self.chosen, self.task = source, source.chosen, source.options.task
        self.roles = lru_cache(64)(self._assign)
        self._tool = lru_cache(64)(lambda names: exports.reader(names, source))
        self._unmet = {role: columns.plain(name) for role, name in self.chosen.items() if name}
        self._wide: wide.Wide | None = None
        self._checked = 0

    def may_be_wide(self, names: tuple[str, ...]) -> bool:
        if self.source.options.category_columns is not None:
            return bool(self.source.options.category_columns)
        if label_studio.is_row(names):
            return False
        return not columns.recognised(names, self.chosen) & {*columns.NAMING, "start"}

    def find_categories(self, sample: Iterable[tuple[tuple[str, ...], Sequence[Any]]]) -> None:
        """Look for a column for each category in the names and cells of the first rows."""
        try:
            unused = [self._unused(names, cells) for names, cells in sample]
            self._wide = wide.find(unused, self.source.options.category_columns)
        except InputError as error:
            raise self.source.error(error) from None

    def describe(self, names: tuple[str, ...]) -> str:
        categories = self._wide.categories if self._wide else []
        if self._tool(names) is label_studio.opinions:
            used = columns.describe(names, self.roles(names), []).partition("; unused")[0]
            return f"{used} and Label Studio's annotations"
        listed = [
            i for i, name in enumerate(names) if exports.is_tuples(name) or name == "entities"
        ]
        roles = self.roles(names) | ({"opinions": listed[0]} if listed else {})
        return columns.describe(names, roles, categories)

    def check_chosen(self, names: Sequence[str]) -> None:
        """Refuse a column that the user named, and that no row or list has had so far."""
        for role in self._unmet:
            raise self.source.error(columns.missing(role, names, self.chosen))

    def sentence(self, names: tuple[str, ...], cells: Sequence[Any], number: object) -> Sentence:
        """`number` is the id of a row that has none."""
        roles = self.roles(names)
        if "text" not in roles:
            raise columns.missing("text", names, self.chosen)
        fields = {role: cells[i] for role, i in roles.items()}
        text = scalar_of(fields.pop("text"), "text")
        own_id = scalar_of(fields.pop("id", ""), "id").strip()
        id = own_id or str(number)
        whole = bool(self._wide or (fields and any(map(lists.is_list, fields.values()))))
        column = names[roles["category"]] if "category" in roles else None
        above, self.source.row = self.source.row, Origin(names, cells, own_id, whole, column)
        if not text.strip() or (len(text) < 8 and is_missing(text) and not _is_opinion(fields)):
            return self._without_text(above, _is_opinion(fields), id)
        if tool := self._tool(names):
            found = exports.opinions(tool, dict(zip(names, cells, strict=False)), self.source)
            if found is not None:
                self.source.row = self.source.row._replace(whole=True)
                aspects = without_opinion_words(self._aspects(text, found), 0, self.source)
                return Sentence(text, aspects, id=id)
        if not (fields or self._wide or self._checked < CHECKED_ROWS):
            return Sentence(text, id=id)
        flag = flag_of(scalar_of(fields.pop("overlap"), "overlap")) if "overlap" in fields else None
        for role in fields.keys() & columns.NAMING:
            if columns.is_plural(names[roles[role]]):
                fields[role] = lists.split(fields[role])
        if isinstance(fields.get("term", fields.get("aspect")), str) and dict in map(type, cells):
            fields = _with_offsets(fields, dict(zip(names, cells, strict=False)))
        aspects = self._aspects(text, lists.spread(fields, self._by_role) if fields else ())
        if self._wide:
            aspects += self._wide.aspects(self._unused(names, cells))
        elif self._checked < CHECKED_ROWS:
            self._checked += 1
            if not any(aspect.label for aspect in aspects):
                self._note_unused_labels(self._unused(names, cells))
        return Sentence(text, tuple(aspects), id=id, overlapping=flag)

    def _without_text(self, above: Origin, is_opinion: bool, id: str) -> Sentence:
        """Cells that were merged downwards are blank in the further rows of a CSV file."""
        row = self.source.row
        if is_opinion and above.id and row.id in ("", above.id) and row.names == above.names:
            roles = self.roles(row.names)
            own = {i for role, i in roles.items() if role not in ("text", "id")}
            cells = [
                cell if i in own or str(cell or "").strip() else higher
                for i, (cell, higher) in enumerate(zip(row.cells, above.cells, strict=False))
            ]
            if str(cells[roles["text"]] or "").strip():
                self.source.note("opinions without a text, joined to the row above")
                return self.sentence(row.names, cells, id)
        self.source.row = row._replace(lacks_text=is_opinion)
        self.source.note("rows without a text")
        return Sentence("", id=id)

    def _unused(self, names: tuple[str, ...], cells: Sequence[Any]) -> dict[str, Any]:
        used = self.roles(names).values()
        return {
            name: cell
            for i, (name, cell) in enumerate(zip(names, cells, strict=False))
            if i not in used
        }

    def _note_unused_labels(self, cells: dict[str, Any]) -> None:
        for name, cell in cells.items():
            if label_of(str(cell)[:40]) in POLARITIES or looks_annotated(str(cell)):
                where = f"the unused column {quoted(name, 30)}"
                self.source.note(f"rows among the first {CHECKED_ROWS:,} with labels in {where}")
                return

    def _assign(self, names: tuple[str, ...]) -> dict[str, int]:
        keys = set(map(columns.plain, names))
        self._unmet = {role: key for role, key in self._unmet.items() if key not in keys}
        if self._tool(names) is label_studio.opinions:  # which reads the other columns itself
            self._unmet = {role: key for role, key in self._unmet.items() if role in ("text", "id")}
            off = {role: "" for role in columns.ROLES if role not in ("text", "id")}
            return columns.assign(names, {**self.chosen, **off})
        return columns.assign(names, self.chosen)

    def _by_role(self, item: dict[str, Any]) -> Fields:
        values = list(item.values())
        roles = self.roles(tuple(item))
        if len(roles) < len(item) and not _OPINION_WORDS.isdisjoint(map(columns.plain, item)):
            self.source.note("opinions whose opinion words are left out")
        fields = {role: values[i] for role, i in roles.items() if role not in ("id", "overlap")}
        return _with_offsets(fields, item)

    def _aspects(self, text: str, each: Iterable[Fields]) -> list[Aspect]:
        return [a for fields in each for own in _apart(fields) if (a := self._aspect(text, own))]

    def _aspect(self, text: str, fields: Fields) -> Aspect | None:
        pair = lists.offsets(fields["span"]) if "span" in fields else None
        if pair and str(fields["span"]).strip() not in text:  # "9-5" may be a term
            fields["start"], fields["end"] = pair
            del fields["span"]
        cells = {role: scalar_of(value, role).strip() for role, value in fields.items()}
        term, category = cells.get("term", cells.get("span")), cells.get("category")
        located = any(not is_missing(cells[role]) for role in _LOCATING if role in cells)
        either = None
        if (value := cells.get("aspect")) is not None:
            if term is None and (category is not None or located or self.task == "term"):
                term = value
            elif category is None:
                category = value
                either = value if term is None and self.task is None else None
        category, label = category_of(category or ""), label_of(cells.get("label", ""))
        span = self._span(text, term, cells) if located or term else None
        if category and either:
            span = next(iter(occurrences(text, either)), None)
        if category or span:
            return Aspect(category=category, span=span, label=label)
        if label and (len(cells) > 1 or not self._wide):
            self.source.note("labels without an aspect, skipped")
        return None

    def _span(self, text: str, term: str | None, cells: dict[str, str]) -> Span | None:
        if term is not None and (term in ("", "NULL") or (is_missing(term) and term not in text)):
            return None
        start, end, ordinal = (number_of(cells.get(role, ""), role) for role in _LOCATING)
        if term is None:
            if (start is None) != (end is None):
                raise InputError("without a term column, an aspect needs both of its offsets")
            if start is None or end is None or start == end <= 0:
                return None
            return bare_span(text, start, end, self.source)
        if start is not None or end is not None:
            return span_at(text, term, start, end, self.source)
        if ordinal is not None:
            return nth_span(text, term, ordinal)
        if span := first_span(text, term, self.source):
            return span
        if self.task == "category" and "term" in cells and cells.keys() & {"category", "aspect"}:
            self.source.note("terms that are not in their text, kept as their category alone")
            return None
        raise InputError(
            f"the term {quoted(term)} is not in its text; "
            f"if it is a category, use a category model and {columns.option('category')}"
        )


def _is_opinion(fields: Fields) -> bool:
    filled = {
        role for role, cell in fields.items() if cell not in (None, []) and label_of(str(cell))
    }
    return "label" in filled and not filled.isdisjoint(columns.NAMING)


def _with_offsets(fields: Fields, item: dict[str, Any]) -> Fields:
    if "start" in fields or not (found := lists.located(item)):
        return fields
    return {role: x for role, x in fields.items() if role != "span" or isinstance(x, str)} | found


def _apart(fields: Fields) -> list[Fields]:
    """A label such as "screen#positive" gives its category too, and a category its label."""
    category, label = fields.get("category"), fields.get("label")
    if (category or fields.get("aspect")) and (label or "#" not in str(category)):
        return [fields]
    both = label or category
    found = tags.pairs(both) if isinstance(both, str) else ()
    return [fields | {"category": tag.category, "label": tag.label} for tag in found] or [fields]
