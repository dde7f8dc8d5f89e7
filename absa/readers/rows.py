"""A table's row or a JSON object as a sentence.

- A row without an id takes its line number, or in JSON its position or key.
- A column named just `aspect` holds a term beside a category, offsets or an ordinal, and a category
  beside a term. Alone it holds whichever the model needs.
- A label such as `SCREEN#POSITIVE`, `neg_screen` or `food#positive#staff#negative` gives a
  category, in lower case, and its polarity. One such as `very_positive` stays whole.
- A row whose text is empty, or `NA` and the like without an opinion, is counted and gives no
  aspect. If it has an aspect and a label, it goes on with the row above, provided that it has that
  row's id or none: that is how merged cells are saved as CSV. Otherwise it is a bad row, except in
  `predict` and `report`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.readers import columns, lists, wide
from absa.readers.lists import Fields
from absa.readers.opinions import CHECKED_ROWS, POLARITIES, looks_annotated, without_opinion_words
from absa.readers.records import Aspect, Sentence, Span, quoted
from absa.readers.source import Origin, Source
from absa.readers.terms import bare_span, first_span, nth_span, occurrences, span_at
from absa.readers.tools import exports, label_studio, tags
from absa.readers.values import category_of, flag_of, is_missing, label_of, number_of, scalar_of

Names = tuple[str, ...]

_OWN = {"text", "id"}  # a sentence's roles, and not an opinion's
_LOCATING = ("start", "end", "ordinal")
_OPINION_WORDS = {"opinion", "opinionterm", "opinionword", "opinionwords", "opinionphrase"}


class Layout(NamedTuple):
    """What a row's names say."""

    roles: dict[str, int]  # each one's column
    others: list[tuple[str, int]]  # the same without the text and the id
    tool: exports.Read | None


class Rows:
    """Makes the sentences of one file's rows."""

    def __init__(self, source: Source) -> None:
        self.source, self.chosen, self.task = source, source.chosen, source.options.task
        self.layout = lru_cache(64)(self._layout)
        self._unmet = {role: columns.plain(name) for role, name in self.chosen.items() if name}
        self._wide: wide.Wide | None = None
        self._checked = 0

    def find_categories(self, sample: Sequence[tuple[Names, Sequence[Any]]]) -> None:
        """Look for a column for each category in the names and cells of the first rows."""
        named = self.source.options.category_columns
        has_aspects = columns.recognised(sample[0][0], self.chosen) & {*columns.NAMING, "start"}
        if named or (named is None and not has_aspects):
            with self.source.blaming():
                self._wide = wide.find([self._unused(*row) for row in sample], named)

    def describe(self, names: Names) -> str:
        roles, _, tool = self.layout(names)
        if tool is label_studio.opinions:
            used = columns.describe(names, roles, []).partition("; unused")[0]
            return f"{used} and Label Studio's annotations"
        listed = [i for i, x in enumerate(names) if exports.is_tuples(x) or x == "entities"]
        roles = roles | ({"opinions": listed[0]} if listed else {})
        return columns.describe(names, roles, self._wide.categories if self._wide else [])

    def check_chosen(self, names: Sequence[str]) -> None:
        """Refuse a column that the user named, and that no row or list has had so far."""
        for role in self._unmet:
            raise self.source.error(columns.missing(role, names, self.chosen))

    def sentence(self, names: Names, cells: Sequence[Any], number: object) -> Sentence:
        """`number` is the id of a row that has none."""
        roles, others, tool = self.layout(names)
        if "text" not in roles:
            raise columns.missing("text", names, self.chosen)
        text = scalar_of(cells[roles["text"]], "text")
        own_id = scalar_of(cells[roles["id"]], "id").strip() if "id" in roles else ""
        fields = {role: cells[i] for role, i in others} if others else {}
        id = own_id or str(number)
        is_single = not fields or lists.is_single(fields)
        whole = bool(self._wide) or (not is_single and any(map(lists.is_list, fields.values())))
        column = names[roles["category"]] if "category" in roles else None
        above, self.source.row = self.source.row, Origin(names, cells, own_id, whole, column)
        if not text.strip() or (len(text) < 8 and is_missing(text) and not _is_opinion(fields)):
            return self._without_text(above, _is_opinion(fields), id)
        if tool and (found := exports.opinions(tool, names, cells, self.source)) is not None:
            self.source.row = self.source.row._replace(whole=True)
            aspects = without_opinion_words(self._aspects(text, found), 0, self.source)
            return Sentence(text, aspects, id=id)
        if not (fields or self._wide or self._checked < CHECKED_ROWS):
            return Sentence(text, id=id)
        flag = flag_of(scalar_of(fields.pop("overlap"), "overlap")) if "overlap" in fields else None
        if isinstance(fields.get("term", fields.get("aspect")), str) and dict in map(type, cells):
            fields = _with_offsets(fields, dict(zip(names, cells, strict=False)))
        for role in () if is_single else fields.keys() & columns.NAMING:
            if columns.is_plural(names[roles[role]]):
                fields[role] = lists.split(fields[role])
        each = [fields] if is_single else lists.spread(fields, self._by_role)
        aspects = self._aspects(text, each)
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
            roles, others, _ = self.layout(row.names)
            own = {i for _, i in others}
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

    def _unused(self, names: Names, cells: Sequence[Any]) -> dict[str, Any]:
        used = self.layout(names).roles.values()
        return {names[i]: cells[i] for i in range(len(names)) if i not in used}

    def _note_unused_labels(self, cells: dict[str, Any]) -> None:
        for name, cell in cells.items():
            if label_of(str(cell)[:40]) in POLARITIES or looks_annotated(str(cell)):
                where = f"the unused column {quoted(name, 30)}"
                self.source.note(f"rows among the first {CHECKED_ROWS:,} with labels in {where}")
                return

    def _layout(self, names: Names) -> Layout:
        keys, chosen = set(map(columns.plain, names)), self.chosen
        self._unmet = {role: key for role, key in self._unmet.items() if key not in keys}
        if (tool := exports.reader(names, self.source)) is label_studio.opinions:
            chosen = {**chosen, **dict.fromkeys(columns.ROLES.keys() - _OWN, "")}  # it reads those
            self._unmet = {role: key for role, key in self._unmet.items() if role in _OWN}
        roles = columns.assign(names, chosen)
        return Layout(roles, [(role, i) for role, i in roles.items() if role not in _OWN], tool)

    def _by_role(self, item: dict[str, Any]) -> Fields:
        values, roles = list(item.values()), self.layout(tuple(item)).roles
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
        located = any(not is_missing(cells[role]) for role in cells.keys() & _LOCATING)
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
