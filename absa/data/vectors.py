"""Pretrained word vectors in GloVe's text format, which word2vec and fastText also write."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing

import numpy as np

from absa.data.tokens import normalise
from absa.errors import InputError
from absa.io.archives import name_of, read_blocks
from absa.io.files import UNDECODED, PathLike, Place, decode, split_lines
from absa.readers.records import quoted

MAX_WIDTH = 65_536

_ADVICE = "save it as UTF-8; binary vectors (.bin) are not read"


def read_vectors(
    path: PathLike, wanted: Collection[str], keep: int, *, progress: bool = False
) -> dict[str, np.ndarray]:
    """The vectors of the `wanted` words and of the file's first `keep`, in the file's order.

    The file is streamed and no other row is parsed. Words are lower-cased, and a capitalised row
    stands in only where the file has no lower-case one.
    """
    vectors: dict[str, np.ndarray] = {}
    exact: set[str] = set()
    place = Place(name_of(path))
    with closing(read_blocks(path, bar="word vectors" if progress else None)) as blocks:
        lines = split_lines(decode(blocks, place, advice=_ADVICE, strict=False), place)
        for spelling, numbers in _rows(lines, place):
            word = normalise(spelling)
            if word in vectors:
                take = word == spelling and word not in exact
            else:
                take = word in wanted or len(vectors) < keep
            if take:
                vectors[word] = _parse(numbers, place)
                if word == spelling:
                    exact.add(word)
    if not any(word in vectors for word in wanted):
        raise InputError(f"{place.name} has no vector for any word of the training data")
    place.report()
    return vectors


def _rows(lines: Iterable[str], place: Place) -> Iterator[tuple[str, str]]:
    """Each word and its unparsed numbers. Every row must be as wide as the first."""
    width = promised = 0
    for place.line, line in enumerate(lines, 1):
        text = line.strip(" \t")
        found = text.count(" ")
        if found != width or "\t" in text:
            text = " ".join(filter(None, text.replace("\t", " ").split(" ")))
            found = text.count(" ")
        if not text:
            continue
        word, _, numbers = text.partition(" ")
        if not numbers.isascii() and UNDECODED.search(numbers):
            raise place.error(f"not utf-8 text; {_ADVICE}")
        if not width:
            if re.fullmatch(r"\d{1,12} \d{1,6}", text):  # word2vec's "rows width" header
                promised, width = int(word), int(numbers)
                continue
            width = len(_parse(numbers, place))
        promised -= 1
        if not word.isascii() and UNDECODED.search(word):  # word2vec cuts long words by bytes
            place.note("rows whose word is not UTF-8, skipped")
        elif found == width:
            yield word, numbers
        elif found < width or all(map(_is_number, numbers.split(" ")[: found - width])):
            raise place.error(f"expected {width} numbers after the word, found {found}")
        # Anything else is a token with spaces in it, as GloVe 840B has, and can match no word.
    if promised > 0:
        place.note("rows that the header promises and the file lacks", promised)


def _parse(numbers: str, place: Place) -> np.ndarray:
    fields = numbers.split(" ")
    if len(fields) > MAX_WIDTH:
        raise place.error(f"the vector is over the limit of {MAX_WIDTH:,} numbers")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields, dtype=np.float32)
    except ValueError:
        culprit = quoted(next(field for field in fields if not _is_number(field)), 40)
        raise place.error(f"expected a word and numbers between spaces, found {culprit}") from None
    if not np.isfinite(vector).all():
        raise place.error("the vector holds NaN or infinity")
    return vector


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
