"""What a cell or an attribute means, however it was typed.

- Labels are lower-cased, `pos`, `neg` and `neu` are written out, and `+1.0` is `1`. Numbers stay
  numbers, since `0` is negative in some files and neutral in others.
- `NA`, `N/A`, `NaN`, `null` and Excel's error values are an empty label or category.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby
from typing import Literal

from absa.errors import InputError
from absa.readers.records import quoted

UNCALCULATED = "=(a formula with no stored value)"  # what a workbook's reader gives for such a cell

# What spreadsheets, R, pandas and databases write for no value. "none" and "-" can be labels.
_MISSING = {"", "na", "n/a", "<na>", "nan", "null", "\\n"}
_MISSING |= {"#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"}
_POLARITIES = {"pos": "positive", "neg": "negative", "neu": "neutral"}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "ol", "overlapping"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "nol", "non-overlapping"), False)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_BRACKET = re.compile("|".join(_BRACKETS))
_WHOLE = re.compile(r"[-+]?\d{1,15}(\.0*|,00?)?|[-+]?\d(\.\d{1,15})?e\+0\d", re.IGNORECASE)


def normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """`unicodedata.normalize`, which alone takes quadratic time on a run of combining marks."""
    if len(text) > 200 and not unicodedata.is_normalized(form, text):
        apart: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"
        characters = "".join([unicodedata.normalize(apart, character) for character in text])
        runs = groupby(characters, key=lambda character: unicodedata.combining(character) > 0)
        text = "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
    return unicodedata.normalize(form, text)


def scalar_of(value: object, what: str) -> str:
    """A cell, or a JSON value, as text."""
    if isinstance(value, str):
        if value == UNCALCULATED:
            raise InputError(
                f"the {what} is a formula with no stored value; open and save the workbook in a "
                "spreadsheet program, or if it is a text that begins with =, write it as text"
            )
        return value
    if isinstance(value, list | tuple | dict):
        raise InputError(f"the {what} must be a single value, not {quoted(value)}")
    return "" if value is None or value != value else str(value)  # NaN is pandas' empty cell


def is_missing(value: str) -> bool:
    return value.strip().lower() in _MISSING


@lru_cache(256)
def category_of(value: str) -> str | None:
    return None if is_missing(value) else " ".join(normalized("NFC", value).split())


@lru_cache(256)
def label_of(value: str) -> str | None:
    """One spelling for each label: " Pos." is positive, and +1.0 is 1."""
    label = " ".join(normalized("NFKC", value).lower().replace("−", "-").split())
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


def flag_of(value: str, what: str = "overlapping") -> bool | None:
    word = label_of(value)
    if word is not None and word not in _FLAGS:
        raise InputError(f"{what} must be true or false, not {quoted(value)}")
    return None if word is None else _FLAGS[word]


def with_brackets(line: str) -> str:
    """Undo the Penn Treebank's names for brackets."""
    return _BRACKET.sub(lambda match: _BRACKETS[match[0]], line)


def _whole(value: str) -> int | None:
    """A whole number, also as a spreadsheet may write it: 7.0, 7,0 or 7E+00."""
    if _WHOLE.fullmatch(value) and (number := float(value.replace(",", "."))).is_integer():
        return int(number)
    return None
