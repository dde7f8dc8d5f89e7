"""The `absa` command. Each subcommand is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from absa.cli.streams import stand_in_for_closed
from absa.errors import InputError
from absa.io.escaping import visible
from absa_kernels import __version__

_COMMANDS = (
    "analyse label download stats convert train distil evaluate explain predict report compare "
    "models demo reproduce"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    # Abbreviations stay off, or each new flag could break someone's script.
    parser = _Parser("absa", description="Aspect-level sentiment analysis.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"absa-kernels {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    names = _COMMANDS.split()
    for name in words[:1] if words and words[0] in names else names:
        command = import_module(f"absa.cli.{name}")
        about = command.__doc__
        own = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        own.set_defaults(run=command.run)
        command.configure(own)
        if words and words[0] == name:  # only this way can a flag stand between DIR and FILE
            return own.parse_intermixed_args(words[1:])
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    stand_in_for_closed()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an ASCII terminal must not end a run
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("absa: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # `absa models | head`; Python would complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:  # or standard output on a full disk
        print("absa: error:", visible(error), file=sys.stderr)
        return 2
    finally:
        # Python is about to exit, and would first search all of torch for garbage. Triton needs
        # that search, since its bindings report whatever is left as a leak.
        if argv is None and "triton" not in sys.modules:
            gc.freeze()
    return 0
