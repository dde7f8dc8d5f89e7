"""Score a saved model on labelled data, in detail and beside two baselines.

  absa evaluate runs/can test.csv

It drops what training would, and counts it. A label that the model lacks
counts as wrong. Pairs of an aspect and a label are scored on every sentence,
with or without an opinion. A pair whose category the model lacks counts as
missed, and an aspect with only a dropped label, such as conflict, counts
neither way.

--json prints what Classifier.evaluate returns. That is the scores of
metrics.json (see docs/saved.md), and these keys:

  sentences, aspects   what was scored
  dropped              the rest, by reason
  confusion            counts, as confusion[true][predicted]
  single_aspect,       aspects, accuracy and macro_f1 in sentences with one
  multi_aspect         aspect and with several; null where there are none
  categories           the same for each category, with its detection and its
                       pairs, which has the counts true and given
  opinion_free         the sentences without an opinion
  unknown_pairs        the pairs whose category the model lacks
  intervals            95% intervals of accuracy and pair_f1, by resampling
                       sentences, and Wilson's of invented
  baselines            accuracy, pairs and balanced_f1 of majority and of
                       bag_of_words, which is null if none was saved
"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from absa.cli import reading
from absa.cli.flags import add_device
from absa.cli.streams import print_table
from absa.evaluation.baselines import BASELINES
from absa.evaluation.metrics import constant_heads
from absa.inference.classifier import Classifier
from absa.io.escaping import visible
from absa.models.selection import listed
from absa.training.verdict import missed, recalls

_SCORES = {"aspects": "aspects", "accuracy": "accuracy", "macro_f1": "macro-F1"}
_HEADLINES = {
    "pair_f1": "pair F1",
    "balanced_f1": "balanced F1",
    "invented": "invented",
    "accuracy": "accuracy",
}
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
    for head in constant_heads(result):
        print(f"warning: {head} is constant: the model gives the same answer to all of this data")
    if foreign := [label for label in labels if label not in classifier.schema.labels]:
        print(visible(f"counted as wrong, since the model lacks the label: {', '.join(foreign)}"))

    _against_baselines(result, classifier.architecture.task)
    found = {"found": "pairs found"} if classifier.architecture.detects else {}
    _table("label", {"aspects": "aspects"} | _RETRIEVAL | found, labels)
    for label in missed(result):
        print(visible(f"The model finds only {recalls(result)[label]:.0%} of what is {label}."))
    _table("true \\ predicted", {label: label for label in labels}, result["confusion"])
    parts = {"one aspect": result["single_aspect"], "several": result["multi_aspect"]}
    _table("sentences with", _SCORES, parts)
    if result["categories"]:
        _table("category", _SCORES, result["categories"])
    if classifier.architecture.tags:
        rows = {"exact span": result["detection"], "span with label": result["pairs"]}
        _table("finding the term", _RETRIEVAL, rows)
    elif "detection" in result:
        each = {name: scores["detection"] for name, scores in result["categories"].items()}
        _table("finding the category", _RETRIEVAL, each | {"(all)": result["detection"]})
        each = {name: scores["pairs"] for name, scores in result["categories"].items()}
        _table("finding the pair", {"true": "true", "given": "given"} | _RETRIEVAL, each)


def _against_baselines(result: dict[str, Any], task: str) -> None:
    def row(scores: dict[str, Any]) -> dict[str, Any]:
        pairs = scores.get("pairs", {})
        own = {"pair_f1": pairs.get("f1"), "invented": pairs.get("invented")}
        return own | {"balanced_f1": scores.get("balanced_f1"), "accuracy": scores["accuracy"]}

    rivals = {BASELINES[key]: row(own) for key, own in result["baselines"].items() if own}
    intervals = result["intervals"] | ({"balanced_f1": None} if "balanced_f1" in result else {})
    columns = {key: title for key, title in _HEADLINES.items() if key in intervals}
    _table("", columns, {"this model": row(result), "95% interval": intervals} | rivals)
    if "pairs" in result:
        print(f"\nA pair is a {task} with its label. Pair F1 is the whole job, on every sentence.")
        if "balanced_f1" in result:
            print("Balanced F1 is the same with a recall in which every label counts alike.")
        if free := result["opinion_free"]:
            print(f"Invented: the share of the {free} sentences without an opinion that get one.")
        else:
            print("Every sentence here has an opinion, so invented ones go unmeasured.")
        if unknown := result.get("unknown_pairs"):
            print(f"Pairs that count as missed, since the model lacks their category: {unknown}.")
    if not result["baselines"]["bag_of_words"]:
        print("This model was saved without a bag of words to compare; training again adds one.")
    key = "balanced_f1" if "balanced_f1" in result else "accuracy"  # the baselines find no terms
    if unbeaten := [name for name, own in rivals.items() if 1 > row(result)[key] <= own[key]]:
        print(f"The model does not beat {' or '.join(unbeaten)}.")


def _table(title: str, columns: dict[str, str], rows: dict[str, dict[str, Any]]) -> None:
    print()
    cells = ([name, *(_shown(row[key]) for key in columns)] for name, row in rows.items())
    print_table([title, *columns.values()], cells)


def _shown(value: float | list[float] | None) -> str:
    if isinstance(value, list):
        return "{:.1%} to {:.1%}".format(*value)
    if value is None:
        return "-"
    return str(value) if isinstance(value, int) else f"{value:.2%}"
