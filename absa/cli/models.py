"""List the models, or show one model's default settings."""

from argparse import ArgumentParser, Namespace

from absa.cli.flags import add_recipe, flag
from absa.models.architecture import Architecture
from absa.models.registry import MODELS, resolve
from absa.settings import GROUPS


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the model whose defaults to show")
    add_recipe(parser)


def run(arguments: Namespace) -> None:
    if arguments.name is None:
        print(*map(_headline, MODELS.values()), sep="\n")
        return
    model = resolve(arguments.name)
    print(_headline(model))
    pss = {"pss": "kt"} if model.task.has_spans else {}
    shown = model.values(model.settings({"recipe": arguments.recipe, **pss}))
    for name, value in shown.items():
        if name == "pss":
            print("with --pss:")
        elif GROUPS.get(name) != "pss" or model.attends or name in ("rounds", "round_epochs"):
            print(f"  {flag(name):<20} {_spelled(value)}")


def _headline(model: Architecture) -> str:
    return f"{model.name:<12} {model.task:<9} {model.summary}"


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
