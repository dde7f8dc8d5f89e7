"""Rerun a paper's experiments, and print its tables beside ours."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch

from absa.cli.flags import add_device, add_recipe
from absa.distributed.torchrun import check_device, place
from absa.errors import InputError
from absa.io.progress import Progress
from absa.reproduction.papers import PAPERS
from absa.reproduction.plan import Plan
from absa.reproduction.records import Records
from absa.reproduction.runner import Runner
from absa.reproduction.tables import Page, tables
from absa.settings import COUNT


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", choices=PAPERS)
    add("--data", metavar="DIR", type=Path, help="the corpora; without it nothing is run")
    add("--vectors", metavar="FILE", type=Path, help="GloVe 840B, or its rows for these corpora")
    add("--out", required=True, metavar="DIR", type=Path, help="the records; a rerun adds to them")
    add("--seeds", type=int, metavar="N", help="for each system (default: 1, and 5 for the pairs)")
    add("--only", nargs="+", default=(), metavar="NAME", help="corpora, systems or studies")
    add_recipe(parser)
    add("--jobs", type=int, metavar="N", help="runs side by side (default: one for each core)")
    add_device(parser)
    add("--page", metavar="FILE", type=Path, help="a Markdown file whose tables to update")


def run(arguments: Namespace) -> None:
    for name in ("seeds", "jobs"):
        if getattr(arguments, name) is not None:
            COUNT.check(name, getattr(arguments, name))
    if place().size > 1:
        raise InputError("reproduce does not run under torchrun; --jobs puts its runs side by side")
    if bool(arguments.data) != bool(arguments.vectors):
        raise InputError("--data and --vectors go together")
    if not arguments.data and not arguments.out.is_dir():
        raise InputError(f"{arguments.out} holds no records; --data and --vectors make some")
    paper, progress = PAPERS[arguments.paper], Progress(True)
    page = arguments.page and Page(arguments.page, arguments.paper)
    plan = Plan(paper, {"recipe": arguments.recipe})
    records = Records(arguments.out, list(paper.corpora))
    trials = plan.trials(arguments.only, arguments.seeds)
    missing = [trial for trial in trials if not records.find(trial)]
    progress.say(f"{len(trials) - len(missing)} of {len(trials)} runs are recorded")

    if missing and arguments.data:
        device = check_device(arguments.device)
        jobs = arguments.jobs or (torch.get_num_threads() if device.type == "cpu" else 1)
        runner = Runner(paper, arguments.data, arguments.vectors, arguments.out, device)
        for number, line in enumerate(runner.run(missing, jobs), 1):
            progress.say(f"{number}/{len(missing)} {line}")
        records = Records(arguments.out, list(paper.corpora))
    print(text := tables(plan, records))
    if page:
        page.update(text)
