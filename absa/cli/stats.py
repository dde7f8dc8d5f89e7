"""Count a file's sentences, labels and categories, and what training would drop.

  absa stats reviews.csv

It also shows how the file was understood. --json prints these keys:

  read_as, notes       the format and columns; what was skipped or assumed
  bad_rows             with --skip-bad-rows, the line of each skipped row
  task                 category, unless the file has only terms
  sentences, aspects   all the sentences; the aspects of the task's kind
  labels, categories   a count for each, before anything is dropped
  lengths              the min, median, mean and max tokens in a sentence
  no_aspect, single_aspect, overlapping, non_overlapping
                       sentences; the last two have several aspects
  kept, dropped        the aspects that training would use; the rest by reason
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from absa.cli import reading
from absa.data.statistics import describe
from absa.io.escaping import json_line, visible

_SHOWN = 30  # labels or categories; --json has them all


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="reviews in any format, or - for standard input")
    add("--task", choices=("category", "term"), help="default: category, if the file has any")
    add("--binary", action="store_true", help="as for absa train")
    add("--drop", choices=("aspects", "sentences"), default="aspects", help="as for absa train")
    add("--json", action="store_true", help="print JSON")
    reading.configure(parser)


def run(arguments: Namespace) -> None:
    reader = reading.reader(arguments.file, arguments, arguments.task)
    found = describe(reader, binary=arguments.binary, whole_sentences=arguments.drop == "sentences")
    if arguments.json:
        print(json_line(found), end="")
        return
    print(visible(f"read as {found['read_as']}"))
    print("tokens in a sentence: {min} to {max}, median {median:g}".format(**found["lengths"]))
    kinds = {
        "no aspect": found["no_aspect"],
        "one aspect": found["single_aspect"],
        "several, overlapping": found["overlapping"],
        "several, non-overlapping": found["non_overlapping"],
    }
    _section(f"{found['sentences']:,} sentences", kinds, found["sentences"])
    _section(f"{found['aspects']:,} {found['task']} aspects", found["labels"], found["aspects"])
    if found["categories"]:
        _section(f"{len(found['categories']):,} categories", found["categories"], found["aspects"])
    ending = "and drop" if found["dropped"] else "and drop nothing"
    _section(f"training would keep {found['kept']:,} aspects {ending}", found["dropped"])
    if found["task"] == "category" and found["no_aspect"] and arguments.drop != "sentences":
        print("A multi-task model keeps sentences with no aspect, and learns that they have none.")


def _section(title: str, counts: Mapping[str, int], total: int | None = None) -> None:
    print(f"\n{title}")
    for name, count in list(counts.items())[:_SHOWN]:
        share = f"{count / total:>7.1%}" if total else ""
        print(f"{count:>9,}{share}  {visible(name)}")
    if len(counts) > _SHOWN:
        print(f"{'':18}and {len(counts) - _SHOWN:,} more")
