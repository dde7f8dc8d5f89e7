"""Writes the tables of accuracy in results/ from the records beside them. It measures nothing.

python -m benchmarks.accuracy
"""

import json
from pathlib import Path

from absa.reproduction.tables import Page
from benchmarks import encoders, findings, small_data
from benchmarks.records import Record

RESULTS = Path(__file__).parents[1] / "results"


def read(*names: str) -> list[Record]:
    texts = ((RESULTS / f"{name}.jsonl").read_text("utf-8") for name in names)
    return [json.loads(line) for text in texts for line in text.splitlines()]


def tables() -> dict[str, str]:
    """By the name of their page. Runs on tuning data are left out."""
    reports = [each for each in read("analyse", "findings") if each["on"] == "reported"]
    reports.sort(key=lambda r: (findings.CORPORA.index(r["corpus"]), r["rows"], r["method"]))
    return {
        "findings": findings.table(reports),
        "small-data": small_data.table([r for r in read("small-data") if r["on"] == "test"]),
        "encoders": encoders.tables(read("encoders")),
    }


if __name__ == "__main__":
    for name, text in tables().items():
        Page(RESULTS / f"{name}.md", name).update(text)
