"""`python -m absa_kernels`: what this installation can run, and whether it runs it right."""

import argparse
import io
import json
import sys
from functools import partial

import torch

from absa_kernels import backends, info


def show_info(arguments: argparse.Namespace) -> int:
    report = info()
    if arguments.json:
        print(json.dumps(report, indent=2))
        return 0
    for name, version in report["versions"].items():
        print(f"{name:14}{version or 'not installed'}")
    print(f"{'isa':14}{report['isa'] or 'none'}\n")
    for name, status in report["backends"].items():
        state = "available" if status["available"] else f"unavailable: {status['reason']}"
        print(f"{name:14}{state}")
    return 0


def run_check(arguments: argparse.Namespace) -> int:
    from absa_kernels.diagnostics.check import check

    tables = sys.stderr if arguments.json else sys.stdout
    report = check(arguments.device, partial(print, file=tables, flush=True), arguments.require)
    if arguments.json:
        print(json.dumps(report, indent=2))
    return 0 if report["passed"] else 1


def parse_device(text: str) -> torch.device:
    kind, colon, index = text.partition(":")
    if text == "cpu":
        return torch.device(text)
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    if int(index or 0) >= torch.cuda.device_count():
        raise argparse.ArgumentTypeError(
            f"no {text}: PyTorch sees {torch.cuda.device_count()} GPUs"
        )
    return torch.device("cuda", int(index or 0))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m absa_kernels")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("info", help="versions, instruction set and back ends")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.set_defaults(run=show_info)

    command = commands.add_parser("check", help="parity of every back end, then timings")
    command.add_argument(
        "--device",
        type=parse_device,
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="cpu, cuda or cuda:N (default: %(default)s)",
    )
    command.add_argument(
        "--require",
        action="append",
        default=[],
        choices=[*backends.FUSED, "torch"],
        metavar="NAME",
        help="fail unless this back end ran and passed; may be repeated",
    )
    command.add_argument("--json", action="store_true", help="print JSON, and the tables to stderr")
    command.set_defaults(run=run_check)

    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every code page has µ and ×
    return arguments.run(arguments)


if __name__ == "__main__":
    raise SystemExit(main())
