"""Which column, or JSON key, holds what."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from absa.errors import InputError
from absa.readers.records import quoted

Chosen = Mapping[str, str]  # the user's column for a role; "" for none

NAMING = ("aspect", "category", "term", "span")  # the roles that say what an opinion is about
HEADER_ROWS = 50  # how far down a header may be


class Role(NamedTuple):
    """`names` are in order of preference; two columns with names of one group are ambiguous."""

    holds: str
    names: tuple[str, ...]


ROLES = {
    "text": Role(
        "the review or sentence",
        (
            "text sentence review",
            "texts sentences reviews reviewtext sentencetext reviewbody rawtext",
            "comment comments content body feedback tweet",
        ),
    ),
    "id": Role(
        "the sentence's id", ("sentenceid sentid sid", "id", "textid reviewid rid responseid docid")
    ),
    "aspect": Role(
        "a category, or a term beside offsets or for a term model",
        ("aspect aspects", "opinions annotations"),
    ),
    "category": Role("a category", ("aspectcategory aspectcategories", "category categories")),
    "term": Role(
        "a term",
        ("aspectterm aspectterms", "term terms", "target targets opiniontarget targetentity"),
    ),
    "span": Role("a term, or its two offsets", ("span spans", "offsets")),
    "label": Role(
        "the polarity",
        (
            "label polarity sentiment",
            "labels polarities sentiments sentimentlabel aspectsentiment aspectpolarity",
        ),
    ),
    "start": Role(
        "the offset of the term's first character",
        ("from start begin", "startoffset startchar charstart startindex termstart spanstart"),
    ),
    "end": Role(
        "the offset after the term's last character",
        ("to end", "endoffset endchar charend endindex termend spanend"),
    ),
    "ordinal": Role("which occurrence of the term is meant, from 0", ("ordinal occurrence",)),
    "overlap": Role("whether the sentence's aspects overlap", ("overlap overlapping overlaps",)),
}
_KNOWN = {
    name: (role, rank)
    for role, (_, groups) in ROLES.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}


@lru_cache(1024)
def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", name[:200]).casefold()
    return "".join(filter(str.isalnum, folded)) or folded.strip()


@lru_cache(256)
def is_plural(name: str) -> bool:
    return plain(name) in ("aspects", "categories", "aspectcategories", "terms", "aspectterms")


def option(role: str) -> str:
    return f"--{role}-column"


def assign(names: Sequence[str], chosen: Chosen) -> dict[str, int]:
    """The position of each role that has a column."""
    keys = [plain(name) for name in names]
    candidates = {
        role: [i for i, given in enumerate(names) if given == name]
        or [i for i, key in enumerate(keys) if key == plain(name)]
        for role, name in chosen.items()
        if name
    }
    taken = {i for positions in candidates.values() for i in positions}
    ranked: dict[str, dict[int, list[int]]] = {}
    for i, key in enumerate(keys):
        role, rank = _KNOWN.get(key, ("", 0))
        # A list of "aspects" stays one when the user names a key of its objects.
        free = role not in chosen or (is_plural(key) and candidates.get(role) == [])
        if role and free and i not in taken:
            ranked.setdefault(role, {}).setdefault(rank, []).append(i)
    candidates |= {role: ranks[min(ranks)] for role, ranks in ranked.items()}
    if "text" not in {*candidates, *chosen} and {"id", "data", "label"} <= {*keys}:  # doccano's
        candidates["text"] = [keys.index("data")]
    for role, positions in candidates.items():
        if len(positions) > 1:
            both = " and ".join(quoted(names[i]) for i in positions[:2])
            raise InputError(f"{both} could each be the {role}; choose with {option(role)}")
    return {role: positions[0] for role, positions in candidates.items() if positions}


def by_role(item: Mapping[str, Any], chosen: Chosen) -> dict[str, Any]:
    values = list(item.values())
    return {role: values[i] for role, i in assign(list(item), chosen).items()}


def recognised(names: Sequence[str], chosen: Chosen) -> set[str]:
    """The roles that a row would give, if it were the header."""
    known = {key: role for key, (role, _) in _KNOWN.items() if role not in chosen}
    known |= {plain(name): role for role, name in chosen.items() if name}
    return {known[key] for key in map(plain, names) if key in known}


def likeness(row: Sequence[str], chosen: Chosen) -> tuple[bool, int, bool, int, int]:
    """Greater for a likelier header. A title such as "Reviews" loses by its width."""
    roles = recognised(row, chosen)
    return {"text"} <= roles & {*chosen}, len(roles), "text" in roles, width(row), len(row)


def width(row: Sequence[str]) -> int:
    """Up to the last cell that is not blank."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def places(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int | None]:
    """Where each wanted column is: under its exact name, or else under a like one."""
    exact = {name: i for i, name in reversed(list(enumerate(names)))}
    like = {plain(name): i for name, i in exact.items()}
    return {name: exact.get(name, like.get(plain(name))) for name in wanted}


def shown(names: Sequence[str]) -> str:
    return ", ".join(quoted(name, 30) for name in names[:12] if name.strip()) or "nothing"


def missing(role: str, names: Sequence[str], chosen: Chosen) -> InputError:
    found = shown(names)
    if chosen.get(role):
        return InputError(f"no column {chosen[role]!r} for {option(role)} among {found}")
    usual = ", ".join(ROLES[role].names[0].split())
    return InputError(f"no {role} column ({usual}) among {found}; name it with {option(role)}")


def describe(names: Sequence[str], roles: Mapping[str, int], categories: Sequence[str]) -> str:
    used = [f"{role} from {quoted(names[i], 30)}" for role, i in roles.items()]
    if categories:
        used.append(f"categories from {', '.join(quoted(name, 30) for name in categories)}")
    taken = {*categories, *(names[i] for i in roles.values())}
    rest = [name for name in names if name.strip() and name not in taken]
    return ", ".join(used) + (f"; unused: {shown(rest)}" if rest else "")
