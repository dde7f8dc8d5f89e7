"""Rerun a paper's experiments, and print its tables beside ours.

  absa reproduce can --data DIR --vectors glove.txt --out results

Each run adds a line to CORPUS.jsonl in --out, with its settings, scores and CPU
time, and none of the data. A run that has such a record is skipped, so give
another --out to start afresh or to use other vectors. Every run reads the
vector file, so a subset of its rows saves time.

--only takes systems, such as m-can-2ro or mn+as, and these names:

         corpora                               studies
  can    rest14 rest14-binary rest15           tables pairs default
         rest15-binary mams
  pss    laptop rest twitter                   tables pairs sweep saliency

The studies tables and sweep have one seed by default, and the others five. The
tables show both recipes. --page writes them between the marks <!-- can --> and
<!-- /can -->, or those of pss.

The corpora lie in DIR under these names:

  semeval14/Restaurants_Train_v2.xml, Restaurants_Test_Gold.xml
  semeval14/Laptop_Train_v2.xml, Laptops_Test_Gold.xml
  semeval15/ABSA-15_Restaurants_Train_Final.xml, ABSA15_Restaurants_Test.xml
  twitter/train.raw, test.raw
  mams-acsa/train.xml, val.xml, test.xml
"""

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
    about = "runs side by side, on one thread each (default: one for each core, or one on a GPU)"
    add("--jobs", type=int, metavar="N", help=about)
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
