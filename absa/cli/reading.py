"""The flags that say how to read a file of reviews, for every command that reads one."""

import csv
from argparse import ArgumentParser, Namespace

from absa.io.files import PathLike
from absa.readers.columns import ROLES, option
from absa.readers.reader import Reader
from absa.readers.records import Task
from absa.readers.registry import FORMATS

_OPTIONS = "encoding", "separator", "sheet", "category_columns", "skip_bad_rows"


def configure(parser: ArgumentParser) -> None:
    about = "Formats and usual column names are recognised. An empty NAME turns one off."
    add = parser.add_argument_group("reading files", about).add_argument
    add("--input-format", choices=sorted(FORMATS), help="csv stands for any separator")
    add("--encoding", metavar="NAME", help="such as cp1252 or shift_jis (default: UTF-8)")
    add("--separator", metavar="C", help="the character between cells, or tab")
    add("--sheet", metavar="NAME", help="which sheet of a workbook, or which key of JSON")
    add("--skip-bad-rows", action="store_true", help="go on after a bad row, and list its line")
    for role, (holds, _) in ROLES.items():
        add(option(role), metavar="NAME", help=holds)
    about = 'columns that each hold the labels of one category; quote a name such as "food, drinks"'
    add("--category-columns", type=listed, metavar="A,B", help=about)


def listed(text: str) -> list[str]:
    """Names between commas. One that holds a comma stands in double quotes."""
    names = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def reader(path: PathLike, arguments: Namespace, task: Task | None = None) -> Reader:
    names = {role: getattr(arguments, f"{role}_column") for role in ROLES}
    columns = {role: name for role, name in names.items() if name is not None}
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    return Reader(path, task=task, format=arguments.input_format, columns=columns, **options)
