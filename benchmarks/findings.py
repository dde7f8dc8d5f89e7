"""The table of results/findings.md: how near a report's shares come to a corpus's own labels.

    python -m benchmarks.findings DATA [--on tuning] [--methods train] [--draws 5]

DATA holds oats/{foods,courses}.xml.gz and semeval15/. Each run adds a line to `--records`, and a
run that has one is skipped. A *draw* labels random whole reviews until they fill some rows.

The aims are that 88% of the intervals cover, and that they are narrower than the labelled reviews'.
With 300 rows `analyse` should have a ratio of at most 0.8 and an F1 of 0.5, and from names only an
F1 of 0.45 and two of the top three. `train` should have a ratio of at most 1.1.
"""

import csv
import random
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from io import StringIO
from itertools import accumulate, groupby, product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

import absa
from absa import cli
from absa.analysis.encoders import ENGLISH, Encoders
from absa.evaluation.significance import share_interval
from absa.io.progress import Progress
from absa.reproduction.papers import CAN
from benchmarks.records import resumed

Review = list[absa.Sentence]
Record = dict[str, Any]

SIDES = {"complaints": "negative", "praise": "positive"}
REPORTED = 1000  # reviews of an OATS corpus. The others are for labelling, and for tuning

# A category goes to the first name that has a part of it. One that has none is left out.
MERGED = {
    "foods": {
        "price": "#PRICES",
        "quality": "FOOD#QUALITY",
        "variety": "FOOD#STYLE",
        "recommendation": "FOOD#RECOMMENDATION",
        "product": "FOOD#",
        "availability": "#AVAILABILITY",
        "packaging": "SHIPMENT#QUALITY",
        "delivery": "#DELIVERY",
    },
    "courses": {
        "workload": "#WORKLOAD #QUANTITY",
        "course": "COURSE#GENERAL COURSE#VALUE",
        "content": "COURSE#",
        "teacher": "FACULTY#",
        "presentation": "PRESENTATION#",
        "assignments": "ASSIGNMENTS#",
        "material": "MATERIAL#",
        "grades": "GRADES#",
    },
    "rest15": {
        "price": "#PRICES",
        **{
            name: f"{name.upper()}#"
            for name in ("food", "service", "ambience", "drinks", "location", "restaurant")
        },
    },
}
CORPORA = "foods", "courses", "rest15", "rest15-mixed"


class Job(NamedTuple):
    """What a method is given. It writes `folder / "report.csv"`."""

    labels: Path  # id, text, category, label: a row for each opinion, or sentence without one
    reviews: Path  # id, text
    folder: Path
    categories: Sequence[str]
    seed: int


def command(*words: object) -> None:
    with redirect_stdout(StringIO()):
        if cli.main([*map(str, words), "--quiet"]):
            raise SystemExit(f"absa {words[0]} failed")


def train(job: Job, *flags: str) -> None:
    model, found = job.folder / "model", job.folder / "found.csv"
    command("train", "--train", job.labels, "--out", model, "--seed", job.seed, *flags)
    command("predict", model, job.reviews, "--out", found)
    command("report", found, "--out", job.folder / "report.html")


@cache
def encoders() -> Encoders:
    """The English models, which read each clause once however many runs meet it."""
    return Encoders(ENGLISH, Progress(False), torch.device("cpu"))


def analyse(job: Job, *flags: object) -> None:
    outputs = "--out", job.folder / "report.html", "--opinions", job.folder / "found.csv"
    with patch("absa.analysis.run.Encoders", lambda *_: encoders()):
        command("analyse", job.reviews, *outputs, *flags)


METHODS: dict[str, Callable[[Job], None]] = {
    "train": train,
    "train-no-ids": lambda job: train(job, "--id-column", ""),
    "analyse": lambda job: analyse(job, "--labels", job.labels),
    "analyse-names": lambda job: analyse(job, "--categories", ",".join(job.categories)),
}


def read(path: Path, corpus: str) -> list[Review]:
    def merged(aspect: absa.Aspect) -> Iterator[absa.Aspect]:
        parts = ((name, part) for name, own in MERGED[corpus].items() for part in own.split())
        name = next((name for name, part in parts if part in str(aspect.category)), None)
        if name and aspect.label != "conflict":
            yield absa.Aspect(category=name, label=aspect.label)

    def sentence(own: absa.Sentence) -> absa.Sentence:
        aspects = dict.fromkeys(each for aspect in own.aspects for each in merged(aspect))
        return absa.Sentence(own.text, list(aspects), id=str(own.id).partition(":")[0])

    sentences = map(sentence, absa.read(path, skip_bad_rows=True))
    return [list(own) for _, own in groupby(sentences, lambda each: each.id)]


@cache
def halves(data: Path, corpus: str) -> tuple[list[Review], list[Review]]:
    """The reviews that may be labelled or tuned on, and those that are reported."""
    if corpus.startswith("rest15"):
        files = CAN.corpora["rest15"]
        pool, test = (read(data / name, "rest15") for name in (files.train, files.test))
        if corpus == "rest15":
            return pool, test
        reviews, reported = pool + test, 175
    else:
        reviews, reported = read(data / "oats" / f"{corpus}.xml.gz", corpus), REPORTED
    random.Random(0).shuffle(reviews)
    return reviews[reported:], reviews[:reported]


def draw(data: Path, run: Record) -> tuple[list[Review], list[Review]]:
    """The reviews that a run has labels for, and those that it reports on."""
    pool, reported = halves(data, run["corpus"])
    pool = random.Random(run["draw"]).sample(pool, len(pool))
    filled = accumulate(sum(max(len(each.aspects), 1) for each in review) for review in pool)
    count = sum(total <= run["rows"] for total in filled)
    return pool[:count], pool[count:] if run["on"] == "tuning" else reported


def counts(reviews: Iterable[Review], side: str) -> Counter[str | None]:
    said = ({a.category for s in r for a in s.aspects if a.label == SIDES[side]} for r in reviews)
    return Counter(category for own in said for category in own)


def measure(data: Path, run: Record) -> Record:
    """For each side and category: the true share, the report's, and the labelled reviews' own."""
    labelled, reported = draw(data, run)
    categories = list(MERGED[run["corpus"].partition("-")[0]])
    with TemporaryDirectory() as name:
        folder = Path(name)
        job = Job(folder / "labels.csv", folder / "reviews.csv", folder, categories, run["draw"])
        rows = [
            (each.id, each.text, *opinion)
            for review in labelled
            for each in review
            for opinion in [(a.category, a.label) for a in each.aspects] or [("", "")]
        ]
        _write(job.labels, [("id", "text", "category", "label"), *rows])
        texts = [(own[0].id, " ".join(each.text for each in own)) for own in reported]
        _write(job.reviews, [("id", "text"), *texts])
        start = time.process_time()
        METHODS[run["method"]](job)
        record: Record = {"cpu_seconds": round(time.process_time() - start, 1)}
        with open(folder / "report.csv", encoding="utf-8-sig") as file:
            sheet = {row["category"]: row for row in csv.DictReader(file)}
        record["complaint_pairs"] = _complaints(folder / "found.csv", reported, 0)
        if run["method"].startswith("analyse"):
            record["likelier_pairs"] = _complaints(folder / "found.csv", reported, 0.5)
    record |= {"labelled": len(labelled), "reported": len(reported)}
    for side in SIDES:
        true, alone = counts(reported, side), counts(labelled, side)
        shown = partial(_shown, sheet, side)
        record[side] = {name: [true[name], alone[name], *shown(name)] for name in categories}
    return record


def _complaints(path: Path, reviews: Sequence[Review], least: float) -> list[int]:
    """How many pairs of a review and a category are true complaints, found ones, and both."""
    true = {(n, name) for n, own in enumerate(reviews, 1) for name in counts([own], "complaints")}
    with open(path, encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == SIDES["complaints"]]
    rows = [row for row in rows if float(row["probability"]) >= least]
    found = {(int(row["review_number"]), row["aspect"]) for row in rows}
    return [len(true), len(found), len(true & found)]


def _write(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _shown(sheet: dict[str, dict[str, str]], side: str, category: str) -> list[float | None]:
    """A share and its interval. A category that the report lacks has a share of 0 and none."""
    cells = (sheet.get(category, {}).get(f"{side}_{part}") for part in ("share", "low", "high"))
    share, low, high = (float(cell) if cell else None for cell in cells)
    return [share or 0.0, low, high]


def scores(records: Sequence[Record]) -> list[str]:
    """Errors are those of complaints. Intervals are those shown, of both sides."""
    errors, intervals, asked = [], [], 0
    for record, side in product(records, SIDES):
        for true, count, share, low, high in record[side].values():
            truth, labelled, asked = true / record["reported"], record["labelled"], asked + 1
            if side == "complaints":
                errors.append((abs(share - truth), abs(count / max(labelled, 1) - truth)))
            if low is not None:
                both = (low, high), share_interval(count, labelled)
                intervals.append([x for a, b in both for x in (a <= truth <= b, b - a)])
    error, alone = (100 * fmean(column) for column in zip(*errors, strict=True))
    cells = [f"{error:.1f} ({alone:.1f})", f"{error / alone:.2f}", f"{len(intervals) / asked:.0%}"]
    cells = [*ranking(records), *cells]
    if not intervals:
        return [*cells, "", ""]
    covers, width, *others = (100 * fmean(column) for column in zip(*intervals, strict=True))
    return [*cells, f"{covers:.0f}% ({others[0]:.0f}%)", f"{width:.1f} ({others[1]:.1f})"]


def ranking(records: Sequence[Record]) -> list[str]:
    """The F1 and precision of complaints, and how many of the top three the report puts there."""

    def precision(key: str) -> str:
        found, correct = (sum(each[key][at] for each in records if key in each) for at in (1, 2))
        return f"{correct / found:.0%}" if found else ""

    pairs, right = [each["complaint_pairs"] for each in records], []
    for own in (each["complaints"] for each in records):
        true, shown = (sorted(own, key=lambda name: -own[name][at])[:3] for at in (0, 2))
        right.append(len({*true} & {*shown}))
    f1 = f"{fmean(2 * both / (a + b) for a, b, both in pairs):.2f}"
    return [f1, precision("complaint_pairs"), precision("likelier_pairs"), f"{fmean(right):.1f}"]


def table(records: Sequence[Record]) -> str:
    lines = [["Method", "Corpus", "Rows", "F1", "Precision", "From 0.5", "Top three", "Error"]]
    lines[0] += ["Ratio", "Intervals", "Cover", "Width"]
    lines.append(["---"] * len(lines[0]))
    for key, own in groupby(records, lambda each: (each["method"], each["corpus"], each["rows"])):
        lines.append([*map(str, key), *scores(list(own))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--on", choices=("tuning", "reported"), default="reported")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--rows", nargs="+", type=int, default=(100, 300, 1000))
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--records", type=Path, default=Path("results/findings.jsonl"))
    arguments = parser.parse_args()

    grid = product(arguments.methods, arguments.corpora, arguments.rows, range(arguments.draws))
    names = "method", "corpus", "rows", "draw"
    runs = (dict(zip(names, values, strict=True), on=arguments.on) for values in grid)
    print(table(resumed(arguments.records, runs, lambda run: measure(arguments.data, run))))


if __name__ == "__main__":
    main()
