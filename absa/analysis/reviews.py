"""Reviews as sentences and clauses, with their language and their star ratings."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from absa.analysis.clauses import LIST
from absa.data.languages import foreign, languages_in
from absa.data.lexicon import says_nothing
from absa.errors import InputError
from absa.inference.passages import language_code, sentence_spans, without_markup
from absa.inference.reviews import NUMBER, REVIEW_ID, columns_of, joined, numbered
from absa.readers.reader import Reader
from absa.readers.records import Sentence
from absa.readers.values import label_of

RATINGS = ("rating", "stars", "star_rating", "review_rating", "review_score", "score", "overall")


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
    blank: int = 0  # the reviews that are left out, since they have no text, or one such as "None"
    unread: int = 0  # and those that are left out for their language

    def only_in(self, languages: Collection[str]) -> "Reviews":
        kept = [own for own in self.each if not foreign(" ".join(own.sentences), languages)]
        return self._replace(each=kept, unread=len(self.each) - len(kept))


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
    code = code or _language([each.text for each in texts if not says_nothing(each.text)])
    rated = (own for own in ratings if any(_rating(each, own) for each in texts))
    column, reviews = next(rated, None), []
    for number, own in groupby(
        enumerate(texts, 1), lambda at: columns_of(at[1]).get(NUMBER, at[0])
    ):
        parts = [part for _, part in own]
        cut = [sentence for part in parts for sentence in sentences(part.text, code)]
        cut = [] if all(map(says_nothing, cut)) else cut
        group = columns_of(parts[0]).get(by or "")
        reviews.append(Review(cut, number, parts[0].id, group, _rating(parts[0], column or "")))
    if not (kept := [review for review in reviews if review.sentences]):
        raise InputError(f"{name} has no reviews" + " that say anything" * bool(reviews))
    return Reviews(kept, code, column, len(reviews) - len(kept))


def sentences(text: str, language: str) -> list[str]:
    """A list of pros or cons stays with its heading."""
    plain = without_markup(text).text
    ends = [end for listed in LIST.finditer(plain) for end in listed.span()]
    found = []
    for place, (start, end) in enumerate(pairwise([0, *ends, len(plain)])):
        part = plain[start:end]
        spans = [(0, len(part.rstrip()))] if place % 2 else sentence_spans(part, language)
        found += [part[first:last] for first, last in spans]
    return found


def _rating(text: Sentence, column: str) -> str | None:
    cell = columns_of(text).get(column)
    return None if cell is None else label_of(str(cell)[:40])


def _language(texts: Sequence[str]) -> str:
    """English, unless over a tenth of the text is in other languages: then their commonest."""
    found = languages_in(texts)
    english = found.pop("en", 0)
    return "en" if english >= 9 * found.total() else found.most_common(1)[0][0]
