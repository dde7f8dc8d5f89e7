"""The flags that choose a device and a recipe, and how a setting is spelled as one."""

from argparse import ArgumentParser

from absa.settings import RECIPE


def add_device(parser: ArgumentParser) -> None:
    about = "a torch device, such as cuda (default: cpu)"
    parser.add_argument("--device", default="cpu", metavar="D", help=about)


def add_recipe(parser: ArgumentParser) -> None:
    about = "the settings to start from: tuned on dev data (default), or the paper's"
    parser.add_argument("--recipe", default="tuned", choices=RECIPE.choices, help=about)


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")
