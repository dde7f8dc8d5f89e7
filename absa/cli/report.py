"""Turn predictions into a page of what reviews praise and complain about.

  absa report predictions.csv --by branch --out report.html

The page has no script and fetches nothing. It shows the 30 commonest categories
and the 36 largest groups, and up to three quotations for each side of a
category. Memory grows with the categories and groups, but not with the reviews.

A review counts once for each category that it praises, and once for each that
it complains about. Shares are of all reviews, except those in a language that
the model did not learn. A category that absa predict --aspects named counts
only where it is mentioned, which takes a multi-task model. For answers to "How
was the food?", give --assume-mentioned.

Rows with one review_number are a review. Whole files may follow one another,
but rows out of order are refused, and filtered or edited rows get no intervals.
To read labels from elsewhere, give --category-column and --label-column. Then
neighbouring rows with one id are a review, and an id with over 40 texts is
refused as a product's.

--by takes up to 20,000 values, and groups dates by month. Where the year is
last, the month is the number that is never over 12, or else the second of
01.02.2025. If nothing shows it, each day is a group and the page says so.

The CSV file has the page's name, or ends in -figures.csv if that name is taken
by something other than a report. It has these columns:

  group                with --by, the value or (all). Without intervals, a group
                       has rows only for the categories that it mentions
  category, reviews    the category, and the group's reviews
  mentions             the reviews that give the category any label
  praise, complaints   the reviews on each side, each followed by its _share,
                       _low and _high. With an interval the counts are rounded
                       estimates, and without one its ends are empty
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from absa.cli import reading
from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.files import log
from absa.io.folder import numbered, writing
from absa.readers.columns import ROLES
from absa.readers.values import label_of
from absa.report import predictions
from absa.report.findings import Findings
from absa.report.rendering import is_sheet, page, sheet
from absa.report.tally import Tally, sides_of

_OWN_COLUMNS = {"text": "text", "id": None, "category": "aspect", "label": "label"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="what absa predict wrote, or - for standard input")
    add_flags(parser)
    about = "count every category that absa predict --aspects was asked about as mentioned"
    add("--assume-mentioned", action="store_true", help=about)
    add("--quiet", action="store_true", help="show no progress")
    reading.configure(parser)
    columns = {f"{role}_column": _OWN_COLUMNS.get(role, "") for role in ROLES}
    parser.set_defaults(category_columns=[], **columns)


def add_flags(parser: ArgumentParser) -> None:
    """Those that `reporting` reads."""
    add = parser.add_argument
    about = "the page (default: %(default)s)"
    add("--out", type=Path, default="report.html", metavar="FILE", help=about)
    add("--csv", type=Path, metavar="FILE", help="the figures (default: beside the page)")
    add("--overwrite", action="store_true", help="replace those two files if they exist")
    add("--by", metavar="COLUMN", help="compare the values of a column, or the months of dates")
    add("--title", default="What the reviews say", metavar="TEXT", help="the page's heading")
    add_sides(parser)


def add_sides(parser: ArgumentParser) -> None:
    for flag, default in (("--praise", "positive"), ("--complaint", "negative")):
        about = f"the labels that mean it (default: {default})"
        parser.add_argument(flag, type=reading.listed, metavar="A,B", help=about)


def run(arguments: Namespace) -> None:
    with reporting(arguments, [arguments.file]) as tally:
        reader = reading.reader(arguments.file, arguments, "category")
        bar = None if arguments.quiet else "counting"
        try:
            predictions.count(reader, tally, arguments.assume_mentioned, bar)
        except InputError as error:
            if f"has no column {arguments.by!r}" in str(error):
                raise InputError(f"{error}; carry it along with absa predict --keep") from None
            raise


@contextmanager
def reporting(arguments: Namespace, inputs: Sequence[str]) -> Iterator[Tally]:
    """A tally to fill, which then becomes the page and the sheet. Their paths are checked first."""
    out, csv = _paths(arguments)
    write = partial(writing, overwrite=arguments.overwrite, inputs=inputs)
    tally = Tally(sides_of(arguments.praise, arguments.complaint), arguments.by)
    with write(out) as html, write(csv) as figures:
        yield tally
        _check_labels(tally, arguments)
        found = Findings(tally)
        html.write(page(found, arguments.title).encode())
        figures.write(sheet(found).encode())
    if found.doubt:
        log.warning(f"the shares have no intervals. {found.doubt}")
    for caution in found.cautions:
        log.warning(caution)
    print(visible(f"reviews: {tally.all.reviews:,}; wrote {out} and {csv}"))


def _paths(arguments: Namespace) -> tuple[Path, Path]:
    """The page and the sheet. A name that the user did not give never falls on another's file."""
    out = arguments.out
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out names the page, so end {out} in .html; --csv names the figures")
    names = chain([out.with_suffix(".csv")], numbered(out.with_name(f"{out.stem}-figures.csv")))
    csv = arguments.csv or next(p for p in names if not os.path.lexists(p) or is_sheet(p))
    if os.path.realpath(out) == os.path.realpath(csv):
        raise InputError("--out and --csv must be different files")
    return out, csv


def _check_labels(tally: Tally, arguments: Namespace) -> None:
    others = [label for label in tally.labels if label not in {*tally.sides, "neutral"}]
    remedy = f"the file has the labels {', '.join(sorted(tally.labels)[:10])}"
    remedy += "; name those of each side with --praise and --complaint"
    if others and tally.labels.keys().isdisjoint(tally.sides):
        raise InputError(f"no label means praise or a complaint: {remedy}")
    named = [*(arguments.praise or ()), *(arguments.complaint or ())]
    if unmet := [name for name in named if label_of(name) not in tally.labels]:
        log.warning(visible(f"no row is labelled {unmet[0]!r}: {remedy}"))
    elif others and not named:
        log.warning(visible(f"{others[0]!r} counts as neither praise nor a complaint: {remedy}"))
