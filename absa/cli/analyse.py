"""Report what reviews praise and complain about, with few labels or none.

  absa analyse reviews.csv --categories food,service --by branch

The first run downloads two pretrained models. The page and its CSV file are
those of absa report, whose help describes them. Reviews without a text, or
with one such as "None" or "No comment", are left out. So are those in a
language that the models cannot read.

--categories takes up to 100 names, each with an optional ": description".
Semicolons separate them if there are any. By default they are those of the
labels, and without labels they are proposed. Labels that lack a whole side are
refused. So is a rare category or label that is spelt almost like a common one,
unless a flag names it.

--opinions has the columns review_number, id, text, aspect, label,
probability and certainty. The last says the probability in a word: likely over
0.6, uncertain over 0.3, and otherwise unlikely. A sentence with none to list
has an empty row, marked uncertain if --threshold hides such an opinion. The
shares do not depend on that flag. The page quotes only likely opinions, and a
share without an interval leaves out the unlikely ones.

An embedder must be pooled by its mean. A sentiment model is such an embedder,
or a classifier whose labels are negative and positive, or 1 to 5 stars.

The flags for reading files describe REVIEWS, except that those which name a
category's or a label's column describe --labels. The others are tried on the
labels only if these cannot be read without them.
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from absa.analysis.reviews import RATINGS
from absa.analysis.run import OPINIONS, Request, count, described
from absa.cli import reading, report
from absa.cli.flags import add_device
from absa.errors import InputError
from absa.io.escaping import BOM, csv_header, csv_lines
from absa.io.folder import writing
from absa.io.progress import Progress
from absa.readers.reader import Reader
from absa.readers.records import Sentence

_OF_REVIEWS = "text", "id"  # the other columns that flags name are those of the labels


def configure(parser: ArgumentParser) -> None:
    add_request(parser)
    report.add_flags(parser)
    about = "also write each sentence's model-labelled opinions, as CSV"
    parser.add_argument("--opinions", type=Path, metavar="FILE", help=about)
    about = "leave less probable guesses out of that file; 0.5 keeps few, and surer ones"
    parser.add_argument("--threshold", type=float, default=0.0, metavar="P", help=about)
    reading.configure(parser)


def add_request(parser: ArgumentParser) -> None:
    """The flags that `request` reads."""
    add = parser.add_argument
    add("reviews", metavar="REVIEWS", help="a file of reviews, or - for standard input")
    add("--labels", metavar="FILE", help="labelled reviews, such as a sheet from absa label")
    add("--labels-encoding", metavar="NAME", help="that of --labels (default: UTF-8)")
    about = 'such as food,service or "food: taste, portions; service" (default: proposed)'
    add("--categories", type=_categories, action="extend", default=[], metavar="A,B", help=about)
    about = f'the star ratings, or "" for none (default: {", ".join(RATINGS)})'
    add("--rating-column", metavar="NAME", help=about)
    add("--language", metavar="CODE", help="that of the reviews (default: detected)")
    add("--embedder", metavar="NAME", help="a sentence embedding model, on the hub or in a folder")
    add("--sentiment-model", metavar="NAME", help="a sentiment classifier or embedder, likewise")
    add_device(parser)
    add("--quiet", action="store_true", help="show no progress")


def request(arguments: Namespace, by: str | None = None) -> Request:
    flagged = reading.reader(arguments.reviews, arguments, "category")
    reviews, labels, columns = flagged, None, flagged.columns or {}
    if arguments.labels:
        own = {role: name for role, name in columns.items() if role in _OF_REVIEWS}
        reviews = replace(flagged, columns=own, category_columns=None)
        labels = _labels(replace(flagged, path=arguments.labels), arguments.labels_encoding)
    models = arguments.embedder, arguments.sentiment_model, arguments.device
    about = by, arguments.rating_column, arguments.language
    return Request(reviews, labels, described(arguments.categories), *about, *models)


def inputs(arguments: Namespace) -> list[str]:
    return [arguments.reviews, *filter(None, [arguments.labels])]


def run(arguments: Namespace) -> None:
    with report.reporting(arguments, inputs(arguments)) as tally, ExitStack() as stack:
        own = arguments.opinions, arguments.overwrite, inputs(arguments)
        file = stack.enter_context(writing(*own)) if arguments.opinions else None
        header, progress = BOM + csv_header(OPINIONS), Progress(not arguments.quiet)
        for row in count(request(arguments, arguments.by), tally, progress, arguments.threshold):
            if file:
                file.write((header + csv_lines([row])).encode())
                header = ""


def _categories(text: str) -> list[str]:
    """Between semicolons if there are any, since a description may have commas."""
    if ";" in text:
        return [name for name in text.split(";") if name.strip()]
    names = reading.listed(text)
    for before, name in pairwise(names):
        if ":" in before and ":" not in name:
            raise ArgumentTypeError(
                f"{name!r} could be a category, or go on with {before!r}; "
                "end each category with a semicolon"
            )
    return names


def _labels(flagged: Reader, encoding: str | None) -> list[Sentence]:
    """The reviews' layout is tried second, since the labels seldom come from the same program."""
    own = {role: name for role, name in (flagged.columns or {}).items() if role not in _OF_REVIEWS}
    plain = replace(flagged, format=None, separator=None, sheet=None, columns=own)
    try:
        return replace(plain, encoding=encoding).grouped()
    except InputError as error:
        with suppress(InputError):
            if plain != flagged or (flagged.encoding and not encoding):
                return replace(flagged, encoding=encoding or flagged.encoding).grouped()
        raise InputError(str(error).replace("--encoding", "--labels-encoding")) from None
