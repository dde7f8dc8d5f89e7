"""Reviews as sentences and clauses, with their language and their star ratings."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from absa.data.pretrained import without_surrogates
from absa.errors import InputError
from absa.inference.passages import language_code, sentence_spans, without_markup
from absa.inference.reviews import NUMBER, REVIEW_ID, columns_of, joined, numbered
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.readers.values import label_of

RATINGS = ("rating", "stars", "star_rating", "review_rating", "review_score", "score", "overall")

_LONGEST = 300  # characters in a clause, which any encoder reads whole
_LETTERS = 12  # the fewest from which a language is told
_DETECTED = 300  # texts that stand for a file's language
_CONTRASTS = (
    "but|however|although|though|whereas|yet|except|and the|"
    "aber|jedoch|obwohl|mais|cependant|par contre|pero|aunque|sin embargo|ma|però|"
    "maar|mas|porém|ale|но|однако|ama|ancak"
)
_BREAK = re.compile(
    rf"(?<=[;；])|(?<=\s)(?=(?:{_CONTRASTS})\b)|(?<=[，、])(?=但|不过|可是)|(?<=が、)"
)
_PHRASES = re.compile(r"(?:[^\s,]+ ){1,3}[^\s,]+ ?,(?: [^\s,]+){2,5}")  # Lovely patio, rude staff


class Review(NamedTuple):
    sentences: Sequence[str]
    number: int = 0  # in its file, from 1
    id: str | None = None
    group: object = None  # its value in the column that the report compares
    rating: str | None = None


class Reviews(NamedTuple):
    each: list[Review]
    language: str
    rating_column: str | None = None
    blank: int = 0  # the reviews that are left out, since they have no text


def read_reviews(
    source: Reader | Iterable[Sentence],
    by: str | None = None,
    rating: str | None = None,
    language: str | None = None,
) -> Reviews:
    """`by` and `rating` name columns. One of `RATINGS` serves unless `rating` is empty."""
    code = language_code(language) if language else None
    ratings = RATINGS if rating is None else [rating] * bool(rating)
    if isinstance(source, Reader):
        name = str(source)
        wanted = list(filter(None, (by, rating)))
        rows = source._with_cells(wanted, optional=[REVIEW_ID, *ratings])
        texts = list(joined(numbered(rows, lambda aspect: aspect.label is not None)))
    else:
        name, texts = "the list", list(source)
        if by or rating:
            raise InputError(f"a list of texts has no column {by or rating!r}")
    code = code or _language([each.text for each in texts])
    rated = (own for own in ratings if any(_rating(each, own) for each in texts))
    column, reviews = next(rated, None), []
    for number, own in groupby(
        enumerate(texts, 1), lambda at: columns_of(at[1]).get(NUMBER, at[0])
    ):
        parts = [part for _, part in own]
        cut = [sentence for part in parts for sentence in sentences(part.text, code)]
        group = columns_of(parts[0]).get(by or "")
        reviews.append(Review(cut, number, parts[0].id, group, _rating(parts[0], column or "")))
    if not (kept := [review for review in reviews if review.sentences]):
        raise InputError(f"{name} has no reviews")
    return Reviews(kept, code, column, len(reviews) - len(kept))


def sentences(text: str, language: str) -> list[str]:
    plain = without_markup(text).text
    return [plain[start:end] for start, end in sentence_spans(plain, language)]


def clauses(sentence: str) -> list[str]:
    """A sentence is cut where its opinion may turn, since a clause gets only one sentiment."""
    found = [""]
    for part in re.split("(?<=,)", sentence) if _PHRASES.fullmatch(sentence) else [sentence]:
        for piece in _BREAK.split(part):
            if _stands_alone(found[-1]) and _stands_alone(piece):
                found.append("")
            found[-1] += piece
    short = (textwrap.wrap(each, _LONGEST) if len(each) > _LONGEST else [each] for each in found)
    return [each.strip() for own in short for each in own] or [""]


def _stands_alone(piece: str) -> bool:
    words = re.findall(r"\w+", piece)
    return len(words) > 1 or (not piece.isascii() and len("".join(words)) > 3 and " " not in piece)


def _rating(text: Sentence, column: str) -> str | None:
    cell = columns_of(text).get(column)
    return None if cell is None else label_of(str(cell)[:40])


def _language(texts: Sequence[str]) -> str:
    """English, unless over a tenth of the text is in other languages: then their commonest."""
    from py3langid import classify

    sample = " ".join(text[:_LONGEST] for text in texts[:: max(len(texts) // _DETECTED, 1)])
    pieces = textwrap.wrap(without_surrogates(sample), _LONGEST)  # a few words would mislead it
    found = Counter(classify(own)[0] for own in pieces if sum(map(str.isalpha, own)) >= _LETTERS)
    english = found.pop("en", 0)
    return "en" if english >= 9 * found.total() else found.most_common(1)[0][0]
