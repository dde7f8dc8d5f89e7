"""Report what reviews praise and complain about, with pretrained models and few labels or none."""

from argparse import ArgumentParser, Namespace
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from absa.analysis.run import OPINIONS, Request, count, described
from absa.cli import reading, report
from absa.cli.flags import add_device
from absa.errors import InputError
from absa.io.escaping import BOM, csv_header, csv_lines
from absa.io.folder import writing
from absa.io.progress import Progress
from absa.readers.reader import Reader

_OF_REVIEWS = "text", "id"  # the other columns that flags name are those of the labels


def configure(parser: ArgumentParser) -> None:
    add_request(parser)
    report.add_flags(parser)
    about = "also write each sentence's model-labelled opinions, as CSV"
    parser.add_argument("--opinions", type=Path, metavar="FILE", help=about)
    reading.configure(parser)


def add_request(parser: ArgumentParser) -> None:
    """The flags that `request` reads."""
    add = parser.add_argument
    add("reviews", metavar="REVIEWS", help="a file of reviews, or - for standard input")
    add("--labels", metavar="FILE", help="labelled reviews, such as a sheet from absa label")
    add("--labels-encoding", metavar="NAME", help="that of --labels (default: UTF-8)")
    about = 'such as food,service or "food: taste, portions; service" (default: proposed)'
    add("--categories", type=_categories, action="extend", default=[], metavar="A,B", help=about)
    add("--rating-column", metavar="NAME", help="the star ratings (default: a usual name)")
    add("--language", metavar="CODE", help="that of the reviews (default: detected)")
    add("--embedder", metavar="NAME", help="a sentence embedding model, on the hub or in a folder")
    add("--sentiment-model", metavar="NAME", help="a sentiment classifier, likewise")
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
        rows = count(request(arguments, arguments.by), tally, Progress(not arguments.quiet))
        if not arguments.opinions:
            deque(rows, 0)
            return
        file = stack.enter_context(
            writing(arguments.opinions, arguments.overwrite, inputs(arguments))
        )
        for number, row in enumerate(rows):
            file.write(((BOM + csv_header(OPINIONS)) * (not number) + csv_lines([row])).encode())


def _categories(text: str) -> list[str]:
    """Between semicolons if there are any, since a description may have commas."""
    return (
        [name for name in text.split(";") if name.strip()] if ";" in text else reading.listed(text)
    )


def _labels(flagged: Reader, encoding: str | None) -> Reader:
    """The reviews' layout is tried second, since the labels seldom come from the same program."""
    own = {role: name for role, name in (flagged.columns or {}).items() if role not in _OF_REVIEWS}
    plain = replace(
        flagged, format=None, encoding=encoding, separator=None, sheet=None, columns=own
    )
    errors = []
    for reader in (plain, replace(flagged, encoding=encoding or flagged.encoding)):
        try:
            next(iter(reader), None)
        except InputError as error:
            errors.append(str(error).replace("--encoding", "--labels-encoding"))
        else:
            return reader
    raise InputError(errors[0])
