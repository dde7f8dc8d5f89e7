"""The `absa` command. Each subcommand is a module with `configure(parser)` and `run(arguments)`.

That module's docstring is the command's help, so it is wrapped for a terminal of 80 columns.
"""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from absa.cli import streams
from absa.errors import InputError
from absa.io.escaping import visible
from absa_kernels import __version__

_COMMANDS = (
    "analyse label download stats convert train distil evaluate explain predict report compare "
    "models demo reproduce"
)
_CONVENTIONS = """\
Results go to standard output and progress to standard error. A mistake in the
input gives one line that names it, and exit status 2.

An output file is named FILE.partial until it is whole, and stays so after an
error or Ctrl-C. A file that exists is replaced only with --overwrite; it keeps
its permissions, and a symbolic link is followed. The input is never replaced,
and a second command with the same output is refused."""
_STYLE: dict[str, Any] = {
    "allow_abbrev": False,  # or each new flag could break someone's script
    "formatter_class": argparse.RawDescriptionHelpFormatter,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    about = "Aspect-level sentiment analysis."
    parser = _Parser("absa", description=about, epilog=_CONVENTIONS, **_STYLE)
    parser.add_argument("--version", action="version", version=f"absa-kernels {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    names = _COMMANDS.split()
    for name in words[:1] if words and words[0] in names else names:
        command = import_module(f"absa.cli.{name}")
        about = command.__doc__ or ""
        own = commands.add_parser(name, help=about.partition("\n")[0], description=about, **_STYLE)
        own.set_defaults(run=command.run)
        command.configure(own)
        if words and words[0] == name:  # only this way can a flag stand between DIR and FILE
            return own.parse_intermixed_args(words[1:])
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    streams.prepare()
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("absa: interrupted", file=sys.stderr)
        return 130
    except (InputError, OSError) as error:  # or standard output on a full disk
        if streams.is_broken_pipe(error):  # `absa models | head`; Python would complain on exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        print("absa: error:", visible(error), file=sys.stderr)
        return 2
    finally:
        # Python is about to exit, and would first search all of torch for garbage. Triton needs
        # that search, since its bindings report whatever is left as a leak.
        if argv is None and "triton" not in sys.modules:
            gc.freeze()
    return 0
