"""Score a saved model on labelled data, by label, by category and by aspects in a sentence."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from absa.cli import reading
from absa.cli.flags import add_device
from absa.cli.tables import print_table
from absa.inference.classifier import Classifier
from absa.io.escaping import visible
from absa.models.selection import listed

_SCORES = {"aspects": "aspects", "accuracy": "accuracy", "macro_f1": "macro-F1"}
_RETRIEVAL = {"precision": "precision", "recall": "recall", "f1": "F1"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="DIR", help="a saved model")
    add("file", metavar="FILE", help="labelled reviews that it was not trained on")
    add("--json", action="store_true", help="print JSON, with scores as fractions")
    add_device(parser)
    reading.configure(parser)


def run(arguments: Namespace) -> None:
    classifier = Classifier.from_pretrained(arguments.model, device=arguments.device)
    reader = reading.reader(arguments.file, arguments, classifier.architecture.task.name)
    result = classifier.evaluate(reader)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return

    dropped = f"; dropped {listed(result['dropped'])}" if result["dropped"] else ""
    print(visible("{aspects} aspects in {sentences} sentences".format(**result) + dropped))
    labels = result["labels"]
    commonest = max(labels, key=lambda label: labels[label]["aspects"])
    print(
        "accuracy {accuracy:.2%}, macro-F1 {macro_f1:.2%}".format(**result),
        f"(always answering {visible(commonest)} gets",
        f"{labels[commonest]['aspects'] / result['aspects']:.2%} right)",
    )
    if foreign := [label for label in labels if label not in classifier.schema.labels]:
        print(visible(f"counted as wrong, since the model lacks the label: {', '.join(foreign)}"))

    _table("label", {"aspects": "aspects"} | _RETRIEVAL, labels)
    _table("true \\ predicted", {label: label for label in labels}, result["confusion"])
    parts = {"one aspect": result["single_aspect"], "several": result["multi_aspect"]}
    _table("sentences with", _SCORES, parts)
    if result["categories"]:
        _table("category", _SCORES, result["categories"])
    if "detection" in result:
        each = {name: scores["detection"] for name, scores in result["categories"].items()}
        _table("finding the category", _RETRIEVAL, each | {"(all)": result["detection"]})


def _table(title: str, columns: dict[str, str], rows: dict[str, dict[str, Any]]) -> None:
    print()
    cells = ([name, *(_shown(row[key]) for key in columns)] for name, row in rows.items())
    print_table([title, *columns.values()], cells)


def _shown(value: float | None) -> str:
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.2%}"
