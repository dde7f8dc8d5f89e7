"""Writes a benchmark's tables to results/speed/, and the README's table from the whole models'."""

import datetime
import re
import statistics
from pathlib import Path

from absa_kernels import __version__
from benchmarks.report import Report, Table, markdown

ROOT = Path(__file__).parents[1]
HEADLINE = {  # the README's columns, and its names for them
    "Model": "Model",
    "Training: convert": "Training",
    "Inference: freeze": "Frozen",
    "int8: freeze": "Frozen in int8",
    "ONNX Runtime": "ONNX Runtime, float32",
}


def publish(report: Report, name: str, about: str, command: str) -> None:
    """`about` is the benchmark's docstring: a title, and then its method."""
    title, _, method = about.strip().partition("\n")
    blocks = [
        f"# {title.removesuffix('.')}",
        method.strip(),
        f"Written on {datetime.date.today()} for version {__version__}, by `{command}`. "
        "See [the method](../../docs/performance.md#method).",
    ]
    for machine, tables in report.by_machine().items():
        blocks += [f"{machine}.", *(markdown(_without_targets(table)) for table in tables)]
    page = "\n\n".join(filter(None, blocks)) + "\n"
    (ROOT / f"results/speed/{name}.md").write_text(page, "utf-8")
    if name == "whole_models":
        readme = ROOT / "README.md"
        readme.write_text(with_headline(readme.read_text("utf-8"), page), "utf-8")


def with_headline(readme: str, page: str) -> str:
    """Replaces the README's table of models by some columns of the one in `page`."""
    models = re.compile(r"^\| Model \|.*(?:\n\|.*)+", re.MULTILINE)
    headings, _, *rows = (line[2:-2].split(" | ") for line in models.findall(page)[0].splitlines())
    columns = [headings.index(heading) for heading in HEADLINE]
    ratios = [[re.sub(r"× \(.*", "×", row[column]) for column in columns] for row in rows]
    *each, mean = ratios
    exported = [row[1:] for row in each if row[-1].endswith("×")]  # so that like meets like
    means = [_mean(column) for column in zip(*exported, strict=True)]
    table = [
        [*HEADLINE.values()],
        *each,
        [*mean[:-1], ""],
        ["The same, of those that export", *means],
    ]
    return models.sub(markdown(table), readme, count=1)


def _mean(ratios: tuple[str, ...]) -> str:
    values = [float(ratio[:-1]) for ratio in ratios if ratio]
    return f"{statistics.geometric_mean(values):.2f}×" if values else ""


def _without_targets(table: Table) -> Table:
    columns = [index for index, heading in enumerate(table[0]) if heading != "Target"]
    return [[row[column] for column in columns] for row in table]
