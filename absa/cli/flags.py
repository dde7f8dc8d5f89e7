"""The flags that choose a device, a recipe and an output, and how a setting is spelled as one."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from absa.errors import InputError
from absa.settings import RECIPE

_FORMATS = ("jsonl", "csv")


def add_device(parser: ArgumentParser) -> None:
    about = "a torch device, such as cuda (default: cpu)"
    parser.add_argument("--device", default="cpu", metavar="D", help=about)


def add_recipe(parser: ArgumentParser) -> None:
    about = "the settings to start from: tuned on dev data (default), or the paper's"
    parser.add_argument("--recipe", default="tuned", choices=RECIPE.choices, help=about)


def add_output(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help="where to write (default: standard output)")
    add("--overwrite", action="store_true", help="replace the --out file if it exists")
    add("--format", choices=_FORMATS, help="default: the suffix of --out, or jsonl")


def output_format(arguments: Namespace) -> str:
    if arguments.format or not arguments.out:
        return arguments.format or "jsonl"
    suffix = arguments.out.suffix[1:].lower()
    if suffix not in _FORMATS:
        raise InputError(f"end {arguments.out} in .csv or .jsonl, or give --format")
    return suffix


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")
