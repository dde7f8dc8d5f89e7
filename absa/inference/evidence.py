"""The two columns through which a report learns how far to trust predictions.

The first row of each sentence has its `CHANCES`, and the first row of all has the model's `AUDIT`.
Both are text that a spreadsheet leaves alone. The chances begin with the sentence's number and a
checksum of its opinions, so that rows which were removed or changed are noticed. Then comes each
category's chance of each label, in ten-thousandths. The audit is "audit1:" and then the model's
audit.json, compressed by zlib and in Base64.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from absa.evaluation.audit import Audit
from absa.inference.reviews import Passage, with_columns
from absa.readers.values import label_of

CHANCES, AUDIT = COLUMNS = "chances", "audit"
_UNIT = 10_000
_FORMAT = "audit1:"
_LARGEST = 1 << 22  # bytes of an unpacked audit


class Evidence(NamedTuple):
    """A cell of `CHANCES`."""

    number: int
    checksum: str
    chances: np.ndarray

    @classmethod
    def parse(cls, cell: object) -> "Evidence":
        """Raises `ValueError` unless it is what `cells` wrote. The chances come flat."""
        number, checksum, *chances = str(cell).removeprefix("#").split()
        return cls(int(number), checksum, np.array(list(map(int, chances))) / _UNIT)


def numbered(passages: Iterable[Any]) -> Iterator[Passage]:
    """Each with its number in the place of its chances, since it may be answered in any order."""
    for number, passage in enumerate(passages, 1):
        yield with_columns(passage, {**passage.columns, CHANCES: number})


def cells(
    audit: Audit,
    numbers: Iterable[int],
    opinions: Iterable[Iterable[tuple[str, str]]],
    chances: Sequence[np.ndarray | None],
) -> Iterator[dict[str, str | None]]:
    """Those of each sentence's first row. `opinions` has its categories and labels."""
    given = np.array([each.ravel() for each in chances if each is not None])
    units, spaced = iter((given * _UNIT).round().astype(int).tolist()), " %d" * given.shape[-1]
    for number, own, has in zip(numbers, opinions, chances, strict=True):
        if has is None:
            yield dict.fromkeys(COLUMNS)
        else:
            cell = f"#{number} {_own_checksum(tuple(own))}{spaced % tuple(next(units))}"
            yield {CHANCES: cell, AUDIT: packed(audit) if number == 1 else None}


def packed(audit: Audit) -> str:
    """Compressed, since a spreadsheet cuts a cell off at 32,767 characters."""
    return _FORMAT + b64encode(zlib.compress(json.dumps(audit.to_json()).encode())).decode()


def unpacked(cell: object) -> Audit:
    """Raises one of `BAD_JSON` unless it is what `packed` gave."""
    try:
        text = zlib.decompressobj().decompress(b64decode(str(cell).removeprefix(_FORMAT)), _LARGEST)
    except zlib.error as error:
        raise ValueError(error) from None
    return Audit.from_json(json.loads(text))


def checksum(opinions: Iterable[tuple[str, str]]) -> str:
    """It ignores the differences of spelling that a reader or a spreadsheet may bring."""
    pairs = (f"{category}{label_of(label)}".casefold() for category, label in opinions)
    pairs = ("".join(filter(str.isalnum, pair)) for pair in pairs)
    return f"{zlib.crc32(' '.join(sorted(pairs)).encode()) & 0xFFFF:04x}"


_own_checksum = lru_cache(1 << 12)(checksum)  # a model gives the same few sets of opinions
