"""List the models, or show one model's settings and where each value comes from.

  absa models m-can-2ro --train reviews.csv --dropout 0.2

It takes the settings of absa train, and trains nothing. A value comes from the
model, the recipe, the data or a flag, and the later of these wins.
"""

from argparse import ArgumentParser, Namespace

from absa.cli import train
from absa.cli.flags import flag
from absa.errors import InputError
from absa.io.escaping import visible
from absa.io.progress import Progress
from absa.models.architecture import Architecture
from absa.models.config import resolve_config
from absa.models.corpus import prepare
from absa.models.registry import MODELS
from absa.settings import GROUPS


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="the model whose settings to show")
    add("--train", metavar="FILE", help="show what `absa train` would use on this file")
    add("--dev", metavar="FILE", help="as for absa train")
    add("--vectors", metavar="FILE", help="as for absa train")
    parser.set_defaults(test=None)
    train.add_settings(parser)


def run(arguments: Namespace) -> None:
    name, flags = arguments.name, train.flags(arguments)
    if not arguments.train and (arguments.dev or arguments.vectors):
        raise InputError("--dev and --vectors go with --train")
    if name is None and (arguments.train or flags.keys() - {"recipe"}):
        raise InputError("name the model whose settings to show, as in: absa models m-can-2ro")
    if name is None:
        print(*map(_headline, MODELS.values()), sep="\n")
        return
    config = resolve_config(name, flags)
    if arguments.train:
        config = prepare(name, flags, train.sources(arguments), Progress(True)).config
    print(_headline(model := config.architecture))
    if offers_pss := model.task.has_spans and not config.settings.pss:
        config = config.changed(pss="kt")
    for key, value in config.values.items():
        if key == "pss" and offers_pss:
            print("with --pss:")
        elif GROUPS.get(key) != "pss" or model.attends or key in ("pss", "rounds", "round_epochs"):
            print(
                f"  {flag(key):<20} {_spelled(value):<10} {config.origins.get(key, 'the default')}"
            )


def _headline(model: Architecture) -> str:
    return f"{model.name:<12} {model.task:<9} {model.summary}"


def _spelled(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else visible(str(value))
