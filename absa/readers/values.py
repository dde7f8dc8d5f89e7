"""What a cell or an attribute means, however it was typed."""

import re
import unicodedata
from functools import lru_cache

from absa.errors import InputError
from absa.readers.records import quoted

# What spreadsheets, R, pandas and databases write for no value. "none" and "-" can be labels.
_MISSING = {"", "na", "n/a", "<na>", "nan", "null", "\\n"}
_MISSING |= {"#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"}
_POLARITIES = {"pos": "positive", "neg": "negative", "neu": "neutral"}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "ol", "overlapping"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "nol", "non-overlapping"), False)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS))
_WHOLE = re.compile(r"[-+]?\d{1,15}(\.0*|,00?)?|[-+]?\d(\.\d{1,15})?e\+0\d", re.IGNORECASE)


def is_missing(value: str) -> bool:
    return value.strip().lower() in _MISSING


@lru_cache(256)
def category_of(value: str) -> str | None:
    return None if is_missing(value) else " ".join(unicodedata.normalize("NFC", value).split())


@lru_cache(256)
def label_of(value: str) -> str | None:
    """One spelling for each label: " Pos." is positive, and +1.0 is 1."""
    label = " ".join(unicodedata.normalize("NFKC", value).lower().replace("−", "-").split())
    if (number := _whole(label)) is not None:
        return str(number)
    label = label.removesuffix(".")
    return None if label in _MISSING else _POLARITIES.get(label, label)


def number_of(value: str, what: str) -> int | None:
    if is_missing(value):
        return None
    if (number := _whole(value.strip())) is not None:
        return number
    raise InputError(f"{what} must be a whole number, not {quoted(value)}")


def flag_of(value: str) -> bool | None:
    word = label_of(value)
    if word is not None and word not in _FLAGS:
        raise InputError(f"overlapping must be true or false, not {quoted(value)}")
    return None if word is None else _FLAGS[word]


def with_brackets(line: str) -> str:
    """Undo the Penn Treebank's names for brackets."""
    return _BRACKET.sub(lambda match: _BRACKETS[match[0]], line)


def _whole(value: str) -> int | None:
    """A whole number, also as a spreadsheet may write it: 7.0, 7,0 or 7E+00."""
    if _WHOLE.fullmatch(value) and (number := float(value.replace(",", "."))).is_integer():
        return int(number)
    return None
